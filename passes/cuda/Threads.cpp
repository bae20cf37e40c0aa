#include "passes/cuda/Threads.h"

namespace tj::cuda {

namespace LLVM = mlir::LLVM;
using emit::Val;

mlir::Value callIntrinsic(emit::Builder &b, const llvm::Twine &name, mlir::Type result, mlir::ValueRange operands) {
  auto intrinsic = mlir::StringAttr::get(b.function().getContext(), "llvm.nvvm." + name);
  return b.create<LLVM::CallIntrinsicOp>(result, intrinsic, operands).getResult(0);
}

void tellAssembler(emit::Builder &b, const llvm::Twine &name, std::int64_t value) {
  mlir::Builder attributes(b.function());
  auto limits = llvm::to_vector(b.function().getPassthrough().value_or(attributes.getArrayAttr({})));
  limits.push_back(attributes.getStrArrayAttr({("nvvm." + name).str(), std::to_string(value)}));
  b.function().setPassthroughAttr(attributes.getArrayAttr(limits));
}

static Val callForInteger(emit::Builder &b, const llvm::Twine &name, mlir::ValueRange operands) {
  return {b, DType::U32, callIntrinsic(b, name, b.typeOf(DType::U32), operands)};
}

Val threadIndex(emit::Builder &b) { return cast(callForInteger(b, "read.ptx.sreg.tid.x", {}), DType::I64); }
Val blockIndex(emit::Builder &b) { return cast(callForInteger(b, "read.ptx.sreg.ctaid.x", {}), DType::I64); }
Val blockCount(emit::Builder &b) { return cast(callForInteger(b, "read.ptx.sreg.nctaid.x", {}), DType::I64); }

void barrier(emit::Builder &b) {
  b.create<LLVM::CallIntrinsicOp>(
      mlir::StringAttr::get(b.function().getContext(), "llvm.nvvm.barrier.cta.sync.aligned.all"),
      mlir::ValueRange(b.constant(DType::I32, 0).parts()));
}

emit::Ptr sharedArray(emit::Builder &b, DType dtype, std::int64_t count) {
  mlir::OpBuilder outside(b.function());
  std::string name = "shared" + std::to_string(b.function()->getBlock()->getOperations().size());
  auto array = LLVM::GlobalOp::create(
      outside, b.function().getLoc(), LLVM::LLVMArrayType::get(outside.getI8Type(), count * byteWidth(dtype)),
      /*isConstant=*/false, LLVM::Linkage::Internal, name, mlir::Attribute(), kAccessBytes, kSharedSpace);
  // LLVM finds out again which space a generic address is in.
  mlir::Value address = b.create<LLVM::AddressOfOp>(array);
  return {&b, b.create<LLVM::AddrSpaceCastOp>(outside.getType<LLVM::LLVMPointerType>(), address), dtype};
}

/// The instruction moves 32 bits.
static Val shuffle(llvm::StringRef mode, const Val &value, const Val &source, int threads) {
  emit::Builder &b = value.builder();
  Val members = b.constant(DType::U32, (std::int64_t{1} << threads) - 1);
  if (threads < kWarpThreads)
    members = members << cast(threadIndex(b) & (kWarpThreads - threads), DType::U32);
  Val bounds = b.constant(DType::U32, (kWarpThreads - threads) << 8 | (kWarpThreads - 1));
  auto move = [&](const Val &word) {
    return b.map(DType::U32, {members, cast(word, DType::U32), cast(source, DType::U32), bounds},
                 [&](mlir::Type, llvm::ArrayRef<mlir::Value> operands) {
                   return callForInteger(b, "shfl.sync." + mode + ".i32", operands).parts()[0];
                 });
  };
  if (value.dtype() == DType::Bool)
    return move(value) != 0;
  Val bits = bitcast(value, emit::unsignedOf(value.dtype())), moved = cast(move(bits), bits.dtype());
  if (bits.dtype() == DType::U64)
    moved = moved | (cast(move(bits >> 32), DType::U64) << 32);
  return bitcast(moved, value.dtype());
}

Val shuffleXor(const Val &value, int distance, int threads) {
  return shuffle("bfly", value, value.builder().index(distance), threads);
}

Val shuffleFrom(const Val &value, const Val &rank, int threads) { return shuffle("idx", value, rank, threads); }

} // namespace tj::cuda
