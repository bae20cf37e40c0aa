#include "passes/emit/Dots.h"

#include "passes/emit/Builder.h"

namespace tj::emit {

using llvm::ArrayRef;
using mlir::Type;
using mlir::Value;

/// Calls an instruction whose last two operands are vectors of `element`. It gives words of `dtype`, or their bits as
/// vectors of `piece`.
static Val callOnWords(llvm::StringRef name, Type element, DType dtype, ArrayRef<Val> operands, Type piece = {}) {
  Builder &b = operands[0].builder();
  return b.map(dtype, operands, [&](Type words, ArrayRef<Value> parts) -> Value {
    auto vectorOf = [&](Type type) {
      return mlir::VectorType::get(
          mlir::cast<mlir::VectorType>(words).getNumElements() * 32 / type.getIntOrFloatBitWidth(), type);
    };
    llvm::SmallVector<Value> arguments(parts);
    for (Value &argument : llvm::MutableArrayRef(arguments).take_back(2))
      argument = b.create<mlir::LLVM::BitcastOp>(vectorOf(element), argument);
    auto call = b.create<mlir::LLVM::CallIntrinsicOp>(piece ? Type(vectorOf(piece)) : words,
                                                      mlir::StringAttr::get(words.getContext(), name), arguments);
    return piece ? b.create<mlir::LLVM::BitcastOp>(words, call.getResult(0)).getResult() : call.getResult(0);
  });
}

static Val reinterpret(const Val &value, DType dtype) {
  Builder &b = value.builder();
  const Type type = b.typeOf(dtype, value.lanes() * byteWidth(value.dtype()) / byteWidth(dtype));
  llvm::SmallVector<Value> parts;
  for (Value part : value.parts())
    parts.push_back(b.create<mlir::LLVM::BitcastOp>(type, part));
  return {b, dtype, parts};
}

Val addByteDots(const Val &sums, const Val &a, const Val &b) {
  Builder &builder = sums.builder();
  if (const std::string &name = builder.target().byteDotsIntrinsic; !name.empty())
    return callOnWords(name, builder.typeOf(DType::I8), DType::I32, {sums, a, b});
  Val total = sums;
  for (int shift = 0; shift < 32; shift += 8)
    total = total + ((a >> shift) & 0xff) * (b << (24 - shift) >> 24);
  return total;
}

Val smallByteDots(const Val &a, const Val &b) {
  Builder &builder = a.builder();
  const char *name = commonWidth({a, b}).lanes == 16 ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw";
  const Val pairs = callOnWords(name, builder.typeOf(DType::I8), DType::I32, {a, b}, builder.typeOf(DType::I16));
  return shortDots(pairs, builder.constant(DType::I32, 0x10001));
}

Val shortDots(const Val &a, const Val &b) {
  Builder &builder = a.builder();
  const int lanes = commonWidth({a, b}).lanes;
  if (!builder.target().triple.starts_with("x86_64"))
    return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
  const char *name = lanes == 16  ? "llvm.x86.avx512.pmaddw.d.512"
                     : lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                                  : "llvm.x86.sse2.pmadd.wd";
  return callOnWords(name, builder.typeOf(DType::I16), DType::I32, {a, b});
}

Val bfloatIn(const Val &words, bool isHigh) { return bitcast(isHigh ? words & -0x10000 : words << 16, DType::F32); }

Val addBfloatDots(const Val &sums, const Val &a, const Val &b) {
  Builder &builder = sums.builder();
  if (builder.target().hasAvx512)
    return callOnWords("llvm.x86.avx512bf16.dpbf16ps.512", mlir::BFloat16Type::get(builder.function().getContext()),
                       DType::F32, {sums, a, b});
  auto flushed = [](const Val &x) { return select(abs(x) < 0x1p-126, copySign(0, x), x); };
  Val total = sums;
  for (bool isHigh : {true, false})
    total = flushed(fma(flushed(bfloatIn(a, isHigh)), flushed(bfloatIn(b, isHigh)), total));
  return total;
}

Val asShorts(const Val &bytes) { return reinterpret(cast(bytes, DType::I16), DType::I32); }

Val repeatPair(const Val &pair, int lanes) { return reinterpret(broadcast(pair, {lanes / 2}), DType::I32); }

} // namespace tj::emit
