// Real AVX-512 code compiles and links with no undefined symbol, also on a machine that cannot run it.
#include "passes/cpu/Contraction.h"
#include "passes/emit/Elementwise.h"
#include "test/passes/KernelFixture.h"

namespace tj::test {
namespace {

using namespace emit;

void emitEveryPointwiseOp(Builder &b, DType dtype) {
  Width width{b.target().lanes(dtype)};
  int buffers = 0;
  auto emitOne = [&](Op op, DType result) {
    Vals operands;
    for (int i = 0; i < infoOf(op).numOperands; ++i)
      operands.push_back(load(b.buffer(buffers++, op == Op::Select && i == 0 ? DType::Bool : dtype), width, b.size(0)));
    store(emitPointwise(b, op, operands, result), b.buffer(buffers++, result), b.size(0));
  };
  for (int i = 0; i < static_cast<int>(Op::Input); ++i) {
    auto op = static_cast<Op>(i);
    if (isPointwise(op) && op != Op::Cast && !isAboutComplexParts(op) && accepts(infoOf(op).dtypes, dtype))
      emitOne(op, infoOf(op).kind == OpKind::Compare ? DType::Bool : dtype);
  }
  for (int i = 0; i < kNumDTypes; ++i)
    if (!isComplex(static_cast<DType>(i)))
      emitOne(Op::Cast, static_cast<DType>(i));
}

TEST_CASE("every pointwise op links for AVX-512") {
  auto dtype = static_cast<DType>(
      GENERATE(filter([](int i) { return !isComplex(static_cast<DType>(i)); }, range(0, kNumDTypes))));
  CAPTURE(nameOf(dtype));
  CHECK_NOTHROW(CompiledKernel(Target::lookUp("avx512"), [&](Builder &b) { emitEveryPointwiseOp(b, dtype); }));
}

TEST_CASE("contractions link for AVX-512") {
  DType dtype = GENERATE(DType::F16, DType::BF16, DType::F32, DType::F64);
  std::int64_t m = GENERATE(1, 100);
  auto emitProduct = [&](Builder &b) {
    cpu::Contraction product{{}, {m}, {500}, {701}, {b.buffer(0, dtype), {}, 1, m}, {b.buffer(1, dtype), {}, 1, 701}};
    cpu::emitContraction(b, product, {}, [&](const cpu::ResultRun &run) {
      store(cast(run.sums, dtype), b.buffer(2, dtype) + (run.row * 500 + run.column), run.count);
    });
  };
  CHECK_NOTHROW(CompiledKernel(Target::lookUp("avx512"), emitProduct));
}

} // namespace
} // namespace tj::test
