// The table of targets.
#include "passes/Target.h"

#include "ops/Error.h"

#include <algorithm>
#include <unistd.h>
#include <vector>

namespace tj {
namespace {

/// Virtual machines may report no size.
std::int64_t cacheBytes(int sysconfName, std::int64_t fallback) {
  std::int64_t bytes = sysconf(sysconfName);
  return bytes > 0 ? bytes : fallback;
}

Target withByteDots(Target target, const std::string &suffix, const std::string &feature, const char *intrinsic) {
  target.name += suffix;
  target.level = (target.level.empty() ? target.cpu : target.level) + "+" + feature;
  target.features += (target.features.empty() ? "+" : ",+") + feature;
  target.hasByteDots = true;
  target.byteDotsIntrinsic = intrinsic;
  return target;
}

std::vector<Target> makeTargets() {
  Target baseline;
  baseline.name = baseline.cpu = "x86-64";
  baseline.triple = "x86_64-unknown-linux-gnu";
  baseline.tune = "generic";
  baseline.vectorBytes = 16;
  baseline.vectorRegisters = 16;
  baseline.l2Bytes = std::int64_t{512} << 10;
  baseline.runsHere = true;

  Target avx2 = baseline;
  avx2.name = "avx2";
  avx2.cpu = avx2.tune = "x86-64-v3";
  avx2.vectorBytes = 32;
  avx2.hasFma = avx2.hasF16c = avx2.hasRound = avx2.hasBytePairs = true;
  avx2.narrowestMaskedBytes = 4;
  avx2.runsHere = __builtin_cpu_supports("x86-64-v3");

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
  avx512.l2Bytes = std::int64_t{1} << 20;
  avx512.runsHere = __builtin_cpu_supports("x86-64-v4");

  split.hasByteDots = split.hasBfloatDots = true;

  Target avx2Vnni = withByteDots(avx2, "-vnni", "avxvnni", "llvm.x86.avx512.vpdpbusd.256");
  avx2Vnni.runsHere &= __builtin_cpu_supports("avxvnni");

  Target vnni = withByteDots(avx512, "-vnni", "avx512vnni", "llvm.x86.avx512.vpdpbusd.512");
  vnni.runsHere &= __builtin_cpu_supports("avx512vnni");

  Target bf16 = vnni;
  bf16.name = "avx512-bf16";
  bf16.level += "+avx512bf16";
  bf16.features += ",+avx512bf16";
  bf16.hasBfloatDots = true;
  bf16.runsHere &= __builtin_cpu_supports("avx512bf16");

  Target neon;
  neon.name = "neon";
  neon.level = "armv8-a";
  neon.triple = "aarch64-unknown-linux-gnu";
  neon.cpu = neon.tune = "generic";
  neon.features = "+neon";
  neon.vectorBytes = 16;
  neon.vectorRegisters = 32;
  neon.hasFma = neon.hasF16c = neon.hasRound = true;
  neon.l2Bytes = baseline.l2Bytes;

  // The older dot products of AArch64 cannot mix signed bytes with unsigned ones.
  Target i8mm = withByteDots(neon, "-i8mm", "i8mm", "llvm.aarch64.neon.usdot");

  // The oldest PTX that has what we emit, since a driver refuses any newer than itself.
  Target cuda;
  cuda.name = "cuda";
  cuda.triple = "nvptx64-nvidia-cuda";
  cuda.cpu = cuda.tune = "sm_80";
  cuda.features = "+ptx70";
  cuda.isGpu = cuda.hasFma = cuda.hasF16c = cuda.hasRound = true;
  cuda.vectorBytes = 16;

  std::vector<Target> targets = {cuda, bf16, vnni, avx512, avx2Vnni, avx2, split, baseline, i8mm, neon};
  for (Target &target : targets) {
    target.nameInFiles = target.name;
    target.level = target.level.empty() ? target.cpu : target.level;
  }
  const auto best = std::ranges::find(targets, true, &Target::runsHere);
  Target native = *best;
  native.name = "native";
  native.l2Bytes = cacheBytes(_SC_LEVEL2_CACHE_SIZE, native.l2Bytes);
  targets.insert(best, native);
  return targets;
}

} // namespace

const Target &Target::lookUp(std::string_view name) {
  static const std::vector<Target> targets = makeTargets();
  if (name.empty())
    name = "native";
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
