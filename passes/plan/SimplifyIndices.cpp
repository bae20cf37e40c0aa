// Reshapes leave divisions in addresses, and tensors' axes leave more loops than their layouts need. An index that is
// divided is split in two; then indices that every address walks as one are merged, and unused ones dropped.
#include "passes/Passes.h"
#include "passes/fusion/Indexing.h"
#include "passes/plan/KernelBody.h"

using namespace mlir;

namespace tj {

static bool splitOneIndex(const KernelBody &body) {
  for (Operation &op : body.block()) {
    auto division = findIndexToSplit(KernelBody::addressIn(&op).value_or(0), body.extents());
    if (!division)
      continue;
    auto [index, low] = *division;
    std::vector<Size> extents = body.extents(), replacements = identityMap(extents.size() + 1);
    extents[index] = floorDiv(extents[index], low);
    extents.insert(extents.begin() + index + 1, low);
    replacements[index] = replacements[index] * low + replacements[index + 1];
    replacements.erase(replacements.begin() + index + 1);
    reindex(body.block(), extents, replacements);
    return true;
  }
  return false;
}

/// Sets `dropped` to 0 everywhere. If `heir` is given, that runs over both.
static void dropIndex(const KernelBody &body, int dropped, std::optional<int> heir = {}) {
  std::vector<Size> extents = body.extents(), replacements = identityMap(extents.size() - 1);
  replacements.insert(replacements.begin() + dropped, 0);
  if (heir) {
    if (extents[*heir] == 1)
      std::swap(replacements[dropped], replacements[*heir]);
    extents[*heir] = extents[*heir] * extents[dropped];
  }
  extents.erase(extents.begin() + dropped);
  reindex(body.block(), extents, replacements);
}

static bool canMerge(const KernelBody &body, int outer, int inner) {
  return llvm::all_of(body.block(), [&](Operation &op) {
    if (auto indices = op.getAttrOfType<ir::SizesAttr>("indices")) {
      IndexSet loops = IndexSet::in(indices.getValue());
      if (loops.contains(outer) != loops.contains(inner))
        return false;
    }
    IndexSet ordered = KernelBody::orderedBy(&op);
    if (ordered.intersects({outer, inner}) && (inner != outer + 1 || !ordered.includes({outer, inner})))
      return false;
    Size address = KernelBody::addressIn(&op).value_or(0);
    std::optional<Size> big = address.coefficientOf(plan::loopSymbol(outer));
    std::optional<Size> small = address.coefficientOf(plan::loopSymbol(inner));
    return big && small && (body.extents()[inner] == 1 || *big == *small * body.extents()[inner]);
  });
}

static bool mergeOnePair(const KernelBody &body) {
  auto count = static_cast<int>(body.extents().size());
  plan::ContractOp contraction = body.contraction();
  // A contraction keeps its m, n and k. A batch index can join m if the second matrix is the same for all of it.
  int numOuter = contraction ? count - 3 : count, numInner = contraction ? count - 2 : count;
  for (int outer = 0; outer < numOuter; ++outer) {
    bool isUsed = llvm::any_of(body.block(), [&](Operation &op) {
      return !isa<plan::IndexOp>(op) && (body.freeIn(&op) | KernelBody::boundBy(&op)).contains(outer);
    });
    if (!isUsed || (contraction && body.extents()[outer] == 1)) {
      dropIndex(body, outer);
      return true;
    }
    for (int inner = 0; inner < numInner; ++inner) {
      bool isRow = inner == numOuter;
      if (inner == outer || (isRow && body.freeIn(contraction.getRhs()).contains(outer)) ||
          (!isRow && body.extents()[inner] == 1) || !canMerge(body, outer, inner))
        continue;
      dropIndex(body, outer, inner);
      return true;
    }
  }
  return false;
}

void simplifyIndices(ModuleOp module, const PassOptions &) {
  module.walk<WalkOrder::PreOrder>([](plan::ComputeOp compute) {
    Block &block = *compute.getBody();
    KernelBody body(block);
    if (!IndexSet::in(body.extents()).empty())
      return WalkResult::skip(); // Already in chunks.
    if (body.contraction() && body.rowIndex() + 3 != std::ssize(body.extents()))
      return WalkResult::skip(); // Each index has a role of its own.
    bool keepsIndices = body.contraction() || !block.getOps<plan::CallOp>().empty();
    while (!keepsIndices && splitOneIndex(body))
      body = KernelBody(block);
    while (mergeOnePair(body))
      body = KernelBody(block);
    return WalkResult::skip();
  });
}

} // namespace tj
