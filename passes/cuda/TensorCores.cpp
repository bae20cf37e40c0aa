#include "passes/cuda/TensorCores.h"

namespace tj::cuda {

namespace LLVM = mlir::LLVM;
using emit::Val;

Fragments TensorCores::call(const llvm::Twine &intrinsic, mlir::Type element,
                            llvm::ArrayRef<mlir::Value> operands) const {
  Fragments results;
  auto type = LLVM::LLVMStructType::getLiteral(element.getContext(), llvm::SmallVector(results.size(), element));
  mlir::Value all = callIntrinsic(b, intrinsic, type, operands);
  for (auto [place, result] : llvm::enumerate(results))
    result = b.create<LLVM::ExtractValueOp>(all, static_cast<std::int64_t>(place));
  return results;
}

/// The intrinsics of the other dtypes take plain words.
Fragments TensorCores::asOperands(Fragments words) const {
  if (dtype == DType::F16)
    for (mlir::Value &pair : words)
      pair = b.create<LLVM::BitcastOp>(mlir::VectorType::get(2, mlir::Float16Type::get(pair.getContext())), pair);
  return words;
}

Fragments TensorCores::load(const SharedTile &tile, const Val &outer, int k) const {
  const Val line = lane() % kMmaColumns, firstOuter = outer + lane() / kMmaColumns % 2 * kMmaColumns,
            firstDepth = lane() / kMmaRows * (step() / 2) + k;
  const bool deep = tile.hasLinesAlongDepth();
  const emit::Ptr start = deep ? tile.at(firstOuter + line, firstDepth) : tile.at(firstOuter, firstDepth + line);
  mlir::Value shared = b.create<LLVM::AddrSpaceCastOp>(
      LLVM::LLVMPointerType::get(start.address.getContext(), kSharedSpace), start.address);
  return asOperands(call(deep ? "ldmatrix.sync.aligned.m8n8.x4.b16" : "ldmatrix.sync.aligned.m8n8.x4.trans.b16",
                         b.typeOf(DType::U32), shared));
}

Fragments TensorCores::asRows(const Val &sums) const {
  const Val fields = cast(bitcast(cast(sums, dtype), DType::U16), DType::U32);
  Fragments words;
  for (int i = 0; mlir::Value &word : words) {
    word = (fields.part(i) | fields.part(i + 1) << 16).parts()[0];
    i += 2;
  }
  return asOperands(words);
}

void TensorCores::accumulate(llvm::MutableArrayRef<mlir::Value> sums, const Fragments &rows, const Fragments &columns,
                             int half) const {
  const char *instruction = !isHalf(dtype)         ? "mma.m16n8k32.row.col.u8.s8"
                            : dtype == DType::BF16 ? "mma.m16n8k16.row.col.bf16"
                                                   : "mma.m16n8k16.row.col.f32.f32";
  llvm::SmallVector<mlir::Value> operands(rows.begin(), rows.end());
  operands.append({columns[half], columns[2 + half], sums[0], sums[1], sums[2], sums[3]});
  llvm::copy(call(instruction, sums[0].getType(), operands), sums.begin());
}

} // namespace tj::cuda
