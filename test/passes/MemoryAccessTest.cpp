// Vector loads and stores move the right elements, and touch nothing outside their span.
#include "passes/emit/Transpose.h"
#include "test/passes/KernelFixture.h"

#include <numeric>

namespace tj::test {
namespace {

using namespace emit;

enum class Addressing : std::uint8_t { ConstantStride, RunTimeStride, Offsets };

/// Copies strided elements to a dense buffer, and from there to the same places of a third. Sizes: count, stride.
void emitRoundTrip(Builder &b, DType dtype, Width width, Addressing addressing, std::int64_t stride, bool isCounted) {
  Count count = isCounted ? Count(b.size(0)) : Count();
  Val step = addressing == Addressing::ConstantStride ? b.index(stride) : b.size(1);
  Val offsets = b.iota(DType::I64, width) * step;
  Ptr source = b.buffer(0, dtype), destination = b.buffer(2, dtype);
  Val value =
      addressing == Addressing::Offsets ? gather(source, offsets, count) : loadStrided(source, step, width, count);
  store(value, b.buffer(1, dtype));
  if (addressing == Addressing::Offsets)
    scatter(value, destination, offsets, count);
  else
    storeStrided(value, destination, step, count);
}

template <typename T>
void checkRoundTrip(const CompiledKernel &kernel, int total, int count, std::int64_t stride, Edge edge) {
  std::size_t span = count == 0 ? 0 : (count - 1) * std::abs(stride) + 1;
  FencedArray<T> source(span, edge), destination(span, edge);
  for (std::size_t i = 0; i < span; ++i)
    source[i] = static_cast<T>(i % 251 + 1);
  std::int64_t first = stride < 0 && count > 0 ? span - 1 : 0;
  std::vector<T> dense(total, 1), expectedDense(total), expected(span);
  for (int i = 0; i < count; ++i)
    expectedDense[i] = expected[first + i * stride] = source[first + i * stride];

  kernel({source.data() + first, dense.data(), destination.data() + first}, {count, stride});
  CAPTURE(count);
  CHECK(dense == expectedDense);
  CHECK(std::ranges::equal(destination, expected));
}

TEMPLATE_TEST_CASE("strided and gathered accesses stay in their span", "", std::uint8_t, std::uint32_t, std::uint64_t) {
  constexpr DType kDType = sizeof(TestType) == 1 ? DType::U8 : sizeof(TestType) == 4 ? DType::U32 : DType::U64;
  const Target &target = Target::lookUp(GENERATE(from_range(runnableTargets())));
  using enum Addressing;
  auto [addressing, stride] = GENERATE(table<Addressing, std::int64_t>({{ConstantStride, 1},
                                                                        {ConstantStride, -1},
                                                                        {ConstantStride, 0},
                                                                        {ConstantStride, 3},
                                                                        {ConstantStride, -2},
                                                                        {RunTimeStride, -5},
                                                                        {Offsets, 7}}));
  bool isCounted = GENERATE(false, true);
  CAPTURE(target.name, static_cast<int>(addressing), stride, isCounted);
  Width width{std::min(target.lanes(kDType), 32), 2};
  CompiledKernel kernel(target, [&](Builder &b) { emitRoundTrip(b, kDType, width, addressing, stride, isCounted); });
  for (int count = isCounted ? 0 : width.total(); count <= width.total(); ++count)
    for (Edge edge : {Edge::Start, Edge::End})
      checkRoundTrip<TestType>(kernel, width.total(), count, stride, edge);
}

TEST_CASE("parts that are narrower than a shuffle share it") {
  const Target &target = Target::lookUp(GENERATE(from_range(runnableTargets())));
  const std::int64_t stride = GENERATE(3, -3, 8);
  const Width width{4, GENERATE(2, 3, 4)};
  CAPTURE(target.name, stride, width.parts);
  CompiledKernel kernel(
      target, [&](Builder &b) { emitRoundTrip(b, DType::U8, width, Addressing::ConstantStride, stride, false); });
  for (Edge edge : {Edge::Start, Edge::End})
    checkRoundTrip<std::uint8_t>(kernel, width.total(), width.total(), stride, edge);
}

TEST_CASE("elements that a mask leaves out may lie in a forbidden page") {
  const Target &target = Target::lookUp(GENERATE(from_range(runnableTargets())));
  const Width width{16, 2};
  CompiledKernel kernel(target, [&](Builder &b) {
    const Val wanted = b.firstLanes(b.size(1), width, DType::U8) & ~b.firstLanes(b.size(0), width, DType::U8);
    store(loadWhere(wanted, b.buffer(0, DType::U8) + b.size(2), 1, width), b.buffer(1, DType::U8));
  });
  const auto [begin, end] = GENERATE(table<int, int>({{0, 0}, {0, 5}, {3, 32}, {0, 32}, {17, 19}}));
  for (Edge edge : {Edge::Start, Edge::End}) {
    CAPTURE(target.name, begin, end, edge == Edge::Start);
    FencedArray<std::uint8_t> source(64, edge);
    std::iota(source.begin(), source.end(), 1);
    const int first = edge == Edge::Start ? -begin : 64 - end;
    std::vector<std::uint8_t> loaded(width.total(), 1), expected(width.total());
    for (int i = begin; i < end; ++i)
      expected[i] = source[first + i];
    kernel({source.data(), loaded.data()}, {begin, end, first});
    CHECK(loaded == expected);
  }
}

TEMPLATE_TEST_CASE("short rows become columns and rows again, however few are left", "", std::uint8_t, std::uint32_t) {
  constexpr DType kDType = sizeof(TestType) == 1 ? DType::U8 : DType::U32;
  const Target &target = Target::lookUp(GENERATE(from_range(runnableTargets())));
  const int length = GENERATE(2, 3, 6);
  const Width width{target.lanes(kDType), 2};
  CompiledKernel kernel(target, [&](Builder &b) {
    auto rowsIn = [&](int buffer) {
      return Rows{b.buffer(buffer, kDType), b.index(length), b.index(length), width, b.size(0)};
    };
    const Columns columns{b.buffer(1, kDType), width.total()};
    copyRowsToColumns(rowsIn(0), columns);
    copyColumnsToRows(columns, rowsIn(2));
  });
  for (int count = 1; count <= width.total(); ++count) {
    CAPTURE(target.name, length, count);
    const int elements = count * length, room = width.total() * length;
    FencedArray<TestType> source(elements, Edge::End), destination(elements, Edge::End);
    std::iota(source.begin(), source.end(), 1);
    std::vector<TestType> columns(room, 1), expected(room);
    for (int i = 0; i < elements; ++i)
      expected[i % length * width.total() + i / length] = source[i];
    kernel({source.data(), columns.data(), destination.data()}, {count});
    CHECK(columns == expected);
    CHECK(std::ranges::equal(destination, source));
  }
}

TEST_CASE("a count may be a constant") {
  const Target &target = Target::lookUp(GENERATE(from_range(runnableTargets())));
  Width width{target.lanes(DType::U32), 2};
  int count = GENERATE_COPY(0, 3, width.lanes, width.total() - 1);
  CAPTURE(target.name);
  CompiledKernel kernel(target, [&](Builder &b) {
    Val value = load(b.buffer(0, DType::U32), width, b.index(count));
    store(value, b.buffer(1, DType::U32));
    store(value, b.buffer(2, DType::U32), b.index(count));
  });
  checkRoundTrip<std::uint32_t>(kernel, width.total(), count, 1, Edge::End);
}

} // namespace
} // namespace tj::test
