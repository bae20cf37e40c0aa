#include "runtime/cuda/Tactics.h"

#include "runtime/base/Pool.h"
#include "runtime/cuda/Memory.h"
#include "runtime/cuda/TimingCache.h"
#include "runtime/cuda/Transfer.h"

#include <atomic>
#include <bit>
#include <cmath>

namespace tj::runtime::cuda {
namespace {

constinit std::atomic<std::uint32_t> allowedSources = TJ_TACTIC_GENERATED | TJ_TACTIC_CUBLASLT | TJ_TACTIC_CUDNN;

/// With fewer multiplications, a call of the library takes the host longer than the kernel takes the GPU.
constexpr double kLeastLibraryWork = 1 << 22;
constexpr int kTimedRuns = 3;

/// Sizes count as their next power of two, so that a dynamic axis needs few trials.
std::string keyOf(const Gpu &gpu, const Product &product, bool hasEpilogue) {
  auto bucket = [](std::int64_t size) { return std::bit_ceil(static_cast<std::uint64_t>(size)); };
  auto layoutOf = [&](const Matrices &matrices) {
    const bool byRows = matrices.columnStride == 1;
    const std::int64_t strides = matrices.batchStride | (byRows ? matrices.rowStride : matrices.columnStride);
    return concat(byRows ? "rows" : "columns",
                  (addressOf(matrices.data) | strides * widthOf(product.operandType)) % 16 == 0 ? "" : "-unaligned");
  };
  std::string left = product.axes.empty() ? layoutOf(product.lhs) : "windows";
  if (product.attention)
    left = concat("attention of depth ", product.attention->depth);
  for (const WindowAxis &axis : product.axes)
    left += concat(" ", axis.size, "/", axis.stride, "/", axis.dilation);
  const Library &library = libraryFor(product);
  return concat(gpu.name, ", ", library.name, " ", library.version(), ": ", kDTypes[product.operandType].name, " ",
                bucket(product.batch), "x", bucket(product.m), "x", bucket(product.k), "x", bucket(product.n), " ",
                left, " by ", layoutOf(product.rhs),
                product.n * widthOf(product.resultType) % 16 == 0 ? "" : " to unaligned",
                hasEpilogue    ? " with an epilogue"
                : product.bias ? " with a bias"
                               : "");
}

class DownloadedFloats {
public:
  DownloadedFloats(const Stream &stream, const void *data, std::size_t count, tj_dtype dtype)
      : block(allocateBlock(count * widthOf(dtype))), dtype(dtype) {
    const std::size_t bytes = count * widthOf(dtype);
    transfer(stream, {block.get(), bytes, TJ_HOST}, {const_cast<void *>(data), bytes, stream.gpu.device});
  }

  double operator[](std::size_t index) const {
    if (widthOf(dtype) != 2)
      return dtype == TJ_F32 ? static_cast<float *>(block.get())[index] : static_cast<double *>(block.get())[index];
    const int bits = static_cast<std::uint16_t *>(block.get())[index], exponent = bits >> 10 & 31;
    if (dtype == TJ_BF16)
      return std::bit_cast<float>(bits << 16);
    const double magnitude =
        exponent == 31 ? NAN : std::ldexp((bits & 1023) + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
    return bits >> 15 ? -magnitude : magnitude;
  }

private:
  Block block;
  tj_dtype dtype;
};

/// Nothing if the data cannot tell, as when it is all zeros.
std::optional<bool> agree(const DownloadedFloats &sums, const std::optional<DownloadedFloats> &bias,
                          const DownloadedFloats &actual, const Product &product) {
  const tj_dtype dtype = product.resultType;
  const double nearOverflow = dtype == TJ_F16 ? 0x1p15 : dtype == TJ_BF16 ? 0x1p127 : INFINITY;
  double largest = 0, worst = 0;
  bool hasSums = false;
  for (std::int64_t i = 0; i < product.count(); ++i) {
    const double wanted = sums[i] + (bias ? (*bias)[i % product.n] : 0);
    if (!std::isfinite(wanted) || std::abs(wanted) > nearOverflow)
      continue;
    if (!std::isfinite(actual[i]))
      return false;
    hasSums |= sums[i] != 0;
    largest = std::max(largest, std::abs(wanted));
    worst = std::max(worst, std::abs(actual[i] - wanted));
  }
  // Two orders of summation differ by far less than this; a product in TF32 differs by more.
  const double tolerance = dtype == TJ_BF16 ? 8e-3 : dtype == TJ_F16 ? 2e-3 : dtype == TJ_F32 ? 5e-5 : 1e-12;
  const double smallest = dtype == TJ_F16 ? 0x1p-24 : 0;
  // Our attention rounds its logits to 16 bits, as the plain code does, and a library does not.
  const double allowed = product.attention ? 4 * tolerance : tolerance;
  return hasSums ? std::optional(worst <= allowed * largest + smallest) : std::nullopt;
}

std::uint64_t bestTimeOf(const Stream &stream, const std::function<void()> &work) {
  std::uint64_t best = UINT64_MAX;
  for (int run = 0; run < kTimedRuns; ++run) {
    const Event start(stream, CU_EVENT_DEFAULT);
    work();
    best = std::min(best, Event(stream, CU_EVENT_DEFAULT).nanosecondsSince(start));
  }
  return std::max<std::uint64_t>(best, 1);
}

std::optional<Timing> tryTactics(const Stream &stream, const Product &product, bool hasEpilogue,
                                 const std::function<void(void *)> &computeSums) {
  const tj_dtype sumType = sumTypeOf(product.operandType);
  const std::size_t count = product.count(), resultBytes = count * widthOf(product.resultType);
  const GpuBlock sums = allocate(stream, count * widthOf(sumType)), result = allocate(stream, resultBytes);
  computeSums(sums.get());
  std::optional<bool> matches = libraryFor(product).compute(stream, product, result.get());
  std::optional<DownloadedFloats> bias;
  if (product.bias)
    bias.emplace(stream, product.bias, product.n, product.resultType);
  if (*matches)
    matches =
        agree({stream, sums.get(), count, sumType}, bias, {stream, result.get(), count, product.resultType}, product);
  if (!matches)
    return std::nullopt;
  auto byLibrary = [&] {
    libraryFor(product).compute(stream, product, result.get());
    // A copy stands for the epilogue, which may not run twice as it may write what it reads.
    if (hasEpilogue)
      transfer(stream, {sums.get(), resultBytes, stream.gpu.device}, {result.get(), resultBytes, stream.gpu.device});
  };
  return Timing{bestTimeOf(stream, [&] { computeSums(sums.get()); }), *matches ? bestTimeOf(stream, byLibrary) : 0};
}

} // namespace

void setTacticSources(std::uint32_t sources) { allowedSources = sources; }
std::uint32_t tacticSources() { return allowedSources; }

bool mayUseLibrary(const Product &product) {
  const std::uint32_t sources = allowedSources;
  const double work = static_cast<double>(product.count()) * static_cast<double>(product.k);
  const Library &library = libraryFor(product);
  return (sources & library.source) && work >= (sources & TJ_TACTIC_GENERATED ? kLeastLibraryWork : 1) &&
         library.suits(product) && library.version() != 0;
}

bool prefersLibrary(const Stream &stream, const Product &product, bool hasEpilogue,
                    const std::function<void(void *)> &computeSums) {
  const std::string key = keyOf(stream.gpu, product, hasEpilogue);
  std::optional<Timing> timing = findTiming(key);
  if (!timing) {
    timing = tryTactics(stream, product, hasEpilogue, computeSums);
    if (!timing)
      return false;
    addTiming(key, *timing);
  }
  return timing->library != 0 && (timing->library < timing->generated || !(allowedSources & TJ_TACTIC_GENERATED));
}

} // namespace tj::runtime::cuda
