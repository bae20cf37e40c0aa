// What the stand-in exports for tests, beside cuGetProcAddress_v2.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

/// How often the API function with this base name has been called.
uint64_t tj_test_driver_calls(const char *baseName);

/// One of "kernels" (run so far, in graphs too), "branches" (nodes that ran and had waited for none), "bytes" (of
/// device memory in use) and "modules" (loaded now); or, counted once for each thread, "global accesses", "128-bit
/// global accesses", "shuffles" and "mma"; or "sectors": the pieces of 32 bytes of global memory that each warp has
/// touched between two barriers.
uint64_t tj_test_driver_count(const char *name);

/// Why the last call that failed did so. It is printed too.
const char *tj_test_driver_last_error();
}
#pragma GCC visibility pop
