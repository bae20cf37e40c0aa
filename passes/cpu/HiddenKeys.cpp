#include "passes/cpu/HiddenKeys.h"

#include <cmath>

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

/// Models mask with -10,000 or less. This only guides the search, and `weighsNothingElse` has the last word.
constexpr double kLooksMasked = -5000;
/// The `exp` of minus this is 0, also in float64.
constexpr double kUnderflow = 1000;

static bool passesNanOn(mlir::Operation *op) {
  return mlir::isa<ir::AddOp, ir::SubOp, ir::MulOp, ir::DivOp, ir::FmaOp, ir::NegOp, ir::TanhOp, ir::SelectOp,
                   ir::CastOp>(op) &&
         isFloat(ir::dtypeOf(op->getResult(0)));
}

Masking maskingOf(const KernelBody &body, mlir::Value scores, int key) {
  llvm::DenseSet<mlir::Value> scored{scores};
  bool selects = false, adds = false, keepsNan = true;
  auto isMask = [&](mlir::Value value) { return !scored.contains(value) && body.freeIn(value).contains(key); };
  for (mlir::Operation &op : body.block()) {
    if (&op == body.contraction() || !llvm::any_of(op.getOperands(), [&](mlir::Value x) { return scored.contains(x); }))
      continue;
    scored.insert_range(op.getResults());
    keepsNan &= passesNanOn(&op);
    selects |= mlir::isa<ir::SelectOp>(op) && isMask(op.getOperand(0));
    adds |= mlir::isa<ir::AddOp, ir::SubOp, ir::FmaOp>(op) && llvm::any_of(op.getOperands(), isMask);
  }
  return selects && keepsNan ? Masking::Selected : selects || adds ? Masking::Added : Masking::None;
}

/// Of the keys from `first` to `end`: whether all their logits look masked, and if so the highest in each lane. It
/// stops at the first that does not.
static Vals probeKeys(const Val &rows, const Val &first, const Val &end, const Val &lowest, LogitProbe probe) {
  Builder &b = rows.builder();
  const Vals found = b.whileLoop(
      {b.constant(DType::Bool, 1), lowest, rows - 1, first}, [](ArrayRef<Val> at) { return at[0] & (at[2] >= 0); },
      [&](ArrayRef<Val> at) {
        const Val &row = at[2], logits = probe(row, at[3]), next = at[3] + lowest.lanes();
        return Vals{~any(~(logits <= kLooksMasked)), max(at[1], logits), select(next < end, row, row - 1),
                    select(next < end, next, first)};
      });
  return {found[0], found[1]};
}

SeenKeys findSeenKeys(const Val &rows, const Val &keys, int unit, DType dtype, LogitProbe probe) {
  Builder &b = rows.builder();
  const Val lowest = b.constant(dtype, -INFINITY, {b.target().lanes(dtype)});
  // One loop serves both ends, so that the logits are emitted once. The last value counts the ends that are found.
  const Vals found = b.whileLoop(
      {b.index(0), keys, lowest, b.index(0)}, [](ArrayRef<Val> at) { return (at[0] < at[1]) & (at[3] < 2); },
      [&](ArrayRef<Val> at) {
        const Val &begin = at[0], &end = at[1], isFront = at[3] == 1;
        const Val first = select(isFront, begin, (end - 1) & -unit), after = min(first + unit, end);
        const Vals probed = probeKeys(rows, first, after, at[2], probe);
        const Val &isHidden = probed[0];
        return Vals{select(isHidden & isFront, after, begin), select(isHidden & ~isFront, first, end),
                    select(isHidden, probed[1], at[2]), select(isHidden, at[3], at[3] + 1)};
      });
  return {{found[0], found[1]}, reduce(found[2], [](const Val &x, const Val &y) { return max(x, y); })};
}

Val weighsNothingElse(const SeenKeys &seen, const Val &highest) { return seen.ceiling - highest < -kUnderflow; }

} // namespace tj::cpu
