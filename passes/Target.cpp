// The table of targets.
#include "passes/Target.h"

#include "ops/Error.h"

#include <unistd.h>
#include <vector>

namespace tj {
namespace {

/// Virtual machines may report no size.
std::int64_t cacheBytes(int sysconfName, std::int64_t fallback) {
  std::int64_t bytes = sysconf(sysconfName);
  return bytes > 0 ? bytes : fallback;
}

std::vector<Target> makeTargets() {
  Target baseline;
  baseline.name = baseline.cpu = "x86-64";
  baseline.triple = "x86_64-unknown-linux-gnu";
  baseline.tune = "generic";
  baseline.vectorBytes = 16;
  baseline.vectorRegisters = 16;
  baseline.l2Bytes = cacheBytes(_SC_LEVEL2_CACHE_SIZE, std::int64_t{512} << 10);

  Target avx2 = baseline;
  avx2.name = "avx2";
  avx2.cpu = avx2.tune = "x86-64-v3";
  avx2.vectorBytes = 32;
  avx2.hasFma = avx2.hasF16c = avx2.hasRound = true;
  avx2.narrowestMaskedBytes = 4;

  Target split = avx2;
  split.name = "avx512-split";
  split.vectorBytes = 64;
  split.vectorRegisters = 32;
  split.narrowestMaskedBytes = 1;

  Target avx512 = split;
  avx512.name = "avx512";
  avx512.cpu = avx512.tune = "x86-64-v4";
  avx512.features = "-prefer-256-bit";
  avx512.hasAvx512 = true;

  // The oldest PTX that has what we emit, since a driver refuses any newer than itself.
  Target cuda;
  cuda.name = "cuda";
  cuda.triple = "nvptx64-nvidia-cuda";
  cuda.cpu = cuda.tune = "sm_80";
  cuda.features = "+ptx70";
  cuda.isGpu = cuda.hasFma = cuda.hasF16c = cuda.hasRound = true;
  cuda.vectorBytes = 16;
  return {baseline, avx2, avx512, split, cuda};
}

std::string_view hostName() {
  if (__builtin_cpu_supports("x86-64-v4"))
    return "avx512";
  return __builtin_cpu_supports("x86-64-v3") ? "avx2" : "x86-64";
}

} // namespace

const Target &Target::lookUp(std::string_view name) {
  static const std::vector<Target> targets = makeTargets();
  if (name.empty())
    name = hostName();
  std::string known;
  for (const Target &target : targets) {
    if (target.name == name)
      return target;
    known += (known.empty() ? "" : ", ") + target.name;
  }
  throw Error(ErrorKind::Value, "unknown target '" + std::string(name) + "': expected one of " + known);
}

const Target &Target::lookUp(std::string_view name, bool isGpu) {
  const Target &target = lookUp(name.empty() && isGpu ? "cuda" : name);
  if (target.isGpu != isGpu)
    throw Error(ErrorKind::Value, "this pass does not serve the target '" + target.name + "'");
  return target;
}

} // namespace tj
