"""The machine's peak FLOP/s: nothing but independent float32 multiply-adds, in the widest vectors of each core."""

import ctypes
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

_SOURCE = """
#ifdef __AVX512F__
enum { kLanes = 16 };
#else
enum { kLanes = 8 };
#endif
enum { kChains = 12 }; // More than two units with a latency of five cycles need, and fewer than AVX2's registers.

typedef float Vector __attribute__((vector_size(sizeof(float) * kLanes)));

/// Gives the number of floating-point operations. It writes `result`, so that none can be left out.
double multiplyAndAdd(long rounds, float factor, float *result) {
  Vector chains[kChains];
  for (int i = 0; i < kChains; ++i)
    chains[i] = (Vector){0} + (float)i;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i)
      chains[i] = chains[i] * factor + factor;
  }
  for (int i = 0; i < kChains; ++i)
    for (int lane = 0; lane < kLanes; ++lane)
      *result += chains[i][lane];
  return 2.0 * kLanes * kChains * (double)rounds;
}
"""
_ROUNDS = 20_000_000  # About 50 ms.


def measure_peak() -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = "-O3 -march=native -ffp-contract=fast -shared -fPIC -x c -".split()
        subprocess.run(["gcc", *flags, "-o", f"{folder}/peak.so"], input=_SOURCE, text=True, check=True)
        function = ctypes.CDLL(f"{folder}/peak.so").multiplyAndAdd
    function.restype = ctypes.c_double
    cores = sorted(os.sched_getaffinity(0))

    def work(core: int) -> float:
        os.sched_setaffinity(0, [core])
        return float(function(ctypes.c_long(_ROUNDS), ctypes.c_float(0.5), ctypes.byref(ctypes.c_float())))

    rates = []
    with ThreadPoolExecutor(len(cores)) as pool:
        for _ in range(10):
            start = time.perf_counter()
            rates.append(sum(pool.map(work, cores)) / (time.perf_counter() - start))
    return max(rates)
