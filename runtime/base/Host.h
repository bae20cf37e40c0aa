// What this machine offers the process.
#pragma once

#include <cstddef>
#include <optional>
#include <pthread.h>
#include <string>
#include <string_view>

namespace tj::runtime {

/// What keeps this CPU from running code for a feature level such as "x86-64-v3" or "x86-64-v4+avx512vnni", as in
/// "avx2, fma"; empty if nothing.
std::string missingFeatures(std::string_view cpu);

/// The cores that the affinity mask and the cgroup's quota allow. `root` stands for "/".
int usableCores(const std::string &root = "");

/// Physical memory, or the cgroup's limit if that is lower.
std::size_t usableMemory(const std::string &root = "");

/// Starts a thread that takes no signals: the host's handlers expect to run on its own threads.
std::optional<pthread_t> startThread(void *(*main)(void *), void *argument);

/// Tells the core that this thread is waiting in a loop.
inline void relax() {
#ifdef __aarch64__
  asm volatile("yield");
#else
  __builtin_ia32_pause();
#endif
}

} // namespace tj::runtime
