// Asks CPUID, the scheduler and the cgroup files.
#include "runtime/base/Host.h"

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <functional>
#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

namespace tj::runtime {
namespace {

/// Calls `visit` with the folder of each cgroup that limits this process's use of `controller`.
void forEachCgroup(const std::string &root, const std::string &controller,
                   const std::function<void(const std::string &)> &visit) {
  std::ifstream memberships(root + "/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(std::getline(std::getline(memberships, id, ':'), controllers, ':'), path)) {
    bool isUnified = controllers.empty();
    if (!isUnified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    std::string mount = root + "/sys/fs/cgroup" + (isUnified ? "" : "/" + controller);
    // Ancestors limit it too. In a container, only the last of them may be mounted.
    for (; path.starts_with('/'); path.resize(path.rfind('/')))
      visit(mount + path);
    visit(mount);
  }
}

/// The `index`th number in a file; 0 if there is no file, or it says "max".
std::int64_t readNumber(const std::string &path, int index = 0) {
  std::ifstream file(path);
  std::int64_t number = 0;
  for (int i = 0; i <= index; ++i)
    file >> number;
  return file ? number : 0;
}

struct Feature {
  /// The place in `kLevels`, from 1, of the first that includes it.
  int level;
  const char *name;
  bool isPresent;
};
constexpr int kNoLevel = INT_MAX;

#ifdef __aarch64__
constexpr std::string_view kLevels[] = {"armv8-a"};

auto readFeatures() { return std::array{Feature{kNoLevel, "i8mm", (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0}}; }
#else
constexpr std::string_view kLevels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

auto readFeatures() {
#define TJ_FEATURE(level, name) Feature{level, name, __builtin_cpu_supports(name) != 0}
  return std::array{TJ_FEATURE(2, "ssse3"),
                    TJ_FEATURE(2, "sse4.1"),
                    TJ_FEATURE(2, "sse4.2"),
                    TJ_FEATURE(2, "popcnt"),
                    TJ_FEATURE(3, "avx"),
                    TJ_FEATURE(3, "avx2"),
                    TJ_FEATURE(3, "fma"),
                    TJ_FEATURE(3, "f16c"),
                    TJ_FEATURE(3, "bmi"),
                    TJ_FEATURE(3, "bmi2"),
                    TJ_FEATURE(3, "lzcnt"),
                    TJ_FEATURE(3, "movbe"),
                    TJ_FEATURE(4, "avx512f"),
                    TJ_FEATURE(4, "avx512bw"),
                    TJ_FEATURE(4, "avx512cd"),
                    TJ_FEATURE(4, "avx512dq"),
                    TJ_FEATURE(4, "avx512vl"),
                    TJ_FEATURE(kNoLevel, "avxvnni"),
                    TJ_FEATURE(kNoLevel, "avx512vnni"),
                    TJ_FEATURE(kNoLevel, "avx512bf16")};
#undef TJ_FEATURE
}
#endif

} // namespace

std::string missingFeatures(std::string_view cpu) {
  const auto *found = std::ranges::find(kLevels, cpu.substr(0, cpu.find('+')));
  if (found == std::end(kLevels))
    return "the instruction set '" + std::string(cpu) + "'";
  const auto features = readFeatures();
  std::string missing;
  auto add = [&](std::string_view name) { missing.append(missing.empty() ? "" : ", ").append(name); };
  for (const Feature &feature : features)
    if (feature.level <= found - kLevels + 1 && !feature.isPresent)
      add(feature.name);
  for (std::size_t plus = cpu.find('+'); plus != std::string_view::npos; plus = cpu.find('+', plus + 1)) {
    const std::string_view name = cpu.substr(plus + 1, cpu.find('+', plus + 1) - plus - 1);
    if (std::ranges::none_of(features, [&](const Feature &each) { return each.name == name && each.isPresent; }))
      add(name);
  }
  return missing;
}

int usableCores(const std::string &root) {
  cpu_set_t mask;
  std::int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  auto limit = [&](std::int64_t quota, std::int64_t period) {
    if (quota > 0 && period > 0)
      cores = std::min(cores, quota / period); // Rounded down: a throttled worker would stall the others.
  };
  forEachCgroup(root, "cpu", [&](const std::string &folder) {
    limit(readNumber(folder + "/cpu.max"), readNumber(folder + "/cpu.max", 1));
    limit(readNumber(folder + "/cpu.cfs_quota_us"), readNumber(folder + "/cpu.cfs_period_us"));
  });
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

std::size_t usableMemory(const std::string &root) {
  std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  forEachCgroup(root, "memory", [&](const std::string &folder) {
    for (const char *name : {"/memory.max", "/memory.limit_in_bytes"})
      if (std::int64_t limit = readNumber(folder + name); limit > 0)
        bytes = std::min(bytes, limit);
  });
  return bytes;
}

std::optional<pthread_t> startThread(void *(*main)(void *), void *argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  const bool isStarted = pthread_create(&thread, nullptr, main, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!isStarted)
    return std::nullopt;
  pthread_setname_np(thread, "tracejit");
  return thread;
}

} // namespace tj::runtime
