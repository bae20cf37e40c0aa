// What this machine offers the process.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tj::runtime {

/// What keeps this CPU from running code for a feature level such as "x86-64-v3", as in "avx2, fma"; empty if nothing.
std::string missingFeatures(std::string_view cpu);

/// The cores that the affinity mask and the cgroup's quota allow. `root` stands for "/".
int usableCores(const std::string &root = "");

/// Physical memory, or the cgroup's limit if that is lower.
std::size_t usableMemory(const std::string &root = "");

/// Tells the core that this thread is waiting in a loop.
inline void relax() { __builtin_ia32_pause(); }

} // namespace tj::runtime
