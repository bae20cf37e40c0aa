// What Python cannot see of a contraction: it stays in its buffers and its scratch, however its tasks are split.
#include "passes/cpu/Contraction.h"
#include "test/passes/KernelFixture.h"

#include <random>

namespace tj::test {
namespace {

using namespace emit;

enum class Layout : std::uint8_t { Rows, Columns, Packed };

struct Case {
  std::int64_t m, k, n;
  Layout a, b;
};

/// The place of an element in a matrix of that many rows and columns.
std::int64_t placeOf(Layout layout, std::int64_t rows, std::int64_t columns, std::int64_t row, std::int64_t column) {
  if (layout == Layout::Packed)
    return (column / kPanelColumns * rows + row) * kPanelColumns + column % kPanelColumns;
  return layout == Layout::Rows ? row * columns + column : column * rows + row;
}

/// Adds the product to buffer 2, so that an element seen twice shows. Symbols 0 to 2 are m, k and n.
cpu::ContractionLaunch emitProduct(Builder &b, const Case &shape, bool isSymbolic) {
  auto extent = [&](int index, std::int64_t value) { return isSymbolic ? Size(Symbol{.index = index}) : Size(value); };
  auto valueOf = [&](const Size &size) {
    return size.isConstant() ? b.index(size.constant()) : b.size(size.asSymbol()->index);
  };
  auto matrix = [&](int buffer, Layout layout, const Size &rows, const Size &columns) {
    bool byRows = layout != Layout::Columns;
    return cpu::Matrices{b.buffer(buffer, DType::F32), {}, byRows ? columns : 1, byRows ? 1 : rows};
  };
  Size m = extent(0, shape.m), k = extent(1, shape.k), n = extent(2, shape.n);
  cpu::Contraction product{
      {}, {m}, {n}, {k}, matrix(0, shape.a, m, k), matrix(1, shape.b, k, n), shape.b == Layout::Packed};
  return cpu::emitContraction(b, product, valueOf, [&](const cpu::ResultRun &run) {
    Ptr result = b.buffer(2, DType::F32) + (run.row * valueOf(n) + run.column);
    store(run.sums + load(result, run.sums.width(), run.count), result, run.count);
  });
}

TEST_CASE("a contraction stays in bounds, and its results do not depend on the split") {
  using enum Layout;
  const Target &target = Target::lookUp(GENERATE(from_range(runnableTargets())));
  Case shape = GENERATE(Case{67, 401, 203, Rows, Rows}, Case{541, 390, 19, Columns, Columns},
                        Case{13, 771, 83, Rows, Packed}, Case{5, 45, 2101, Rows, Rows}, Case{3, 77, 21, Rows, Columns},
                        Case{45, 99, 1, Columns, Rows}, Case{1, 50, 70, Rows, Packed}, Case{9, 0, 5, Rows, Rows});
  bool isSymbolic = GENERATE(false, true);
  CAPTURE(target.name, shape.m, shape.k, shape.n, isSymbolic);
  cpu::ContractionLaunch launch;
  CompiledKernel kernel(target, [&](Builder &b) { launch = emitProduct(b, shape, isSymbolic); });
  std::vector<std::int64_t> sizes{shape.m, shape.k, shape.n};
  auto evaluate = [&](const Size &size) { return size.evaluate([&](Symbol symbol) { return sizes[symbol.index]; }); };

  FencedArray<float> a(shape.m * shape.k), b(shape.k * llvm::alignTo(shape.n, shape.b == Packed ? kPanelColumns : 1));
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (std::span<float> operand : {std::span<float>(a), std::span<float>(b)})
    std::ranges::generate(operand, [&] { return std::uniform_real_distribution<float>(0, 1)(random); });
  FencedArray<std::uint8_t> scratch(evaluate(launch.scratchBytes));
  std::int64_t tasks = evaluate(launch.tasks);
  auto runInPiecesOf = [&](std::int64_t piece) {
    FencedArray<float> result(shape.m * shape.n);
    std::ranges::fill(scratch, 0xff);
    for (std::int64_t begin = 0; begin < tasks; begin += piece)
      kernel({a.data(), b.data(), result.data()}, sizes, begin, std::min(begin + piece, tasks), scratch.data());
    return std::vector(result.begin(), result.end());
  };

  std::vector<float> whole = runInPiecesOf(tasks);
  CHECK((runInPiecesOf(1) == whole && runInPiecesOf(3) == whole));
  int wrong = 0;
  for (std::int64_t i = 0; i < shape.m * shape.n; ++i) {
    double exact = 0;
    for (std::int64_t k = 0; k < shape.k; ++k)
      exact += double{a[placeOf(shape.a, shape.m, shape.k, i / shape.n, k)]} *
               b[placeOf(shape.b, shape.k, shape.n, k, i % shape.n)];
    wrong += std::abs(whole[i] - exact) <= 2e-6 * exact ? 0 : 1;
  }
  CHECK(wrong == 0);
}

} // namespace
} // namespace tj::test
