"""How fast all cores together can read memory that no cache holds."""

import ctypes
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_SOURCE = """
// GCC keeps a vector that is wider than a register in memory.
typedef int Register __attribute__((vector_size(__BIGGEST_ALIGNMENT__), aligned(4)));
enum { kPerLine = 64 / sizeof(Register) };

/// Reads several parts side by side, which keeps more loads in flight than one stream does.
int readAll(const Register (*lines)[kPerLine], long count, long streams) {
  Register seen = {0};
  long part = count / streams;
  for (long line = 0; line < part; ++line)
    for (long stream = 0; stream < streams; ++stream)
      for (int piece = 0; piece < kPerLine; ++piece)
        seen |= lines[stream * part + line][piece];
  int result = 0;
  for (int lane = 0; lane < sizeof seen / sizeof result; ++lane)
    result |= seen[lane];
  return result;
}
"""


def measure_bandwidth(size: int, passes: int) -> tuple[float, float]:
    """Bytes a second over a buffer of this size, with the best of several numbers of streams: in the fastest of 20
    single passes, and over that many in a row. They differ where other machines share the memory."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "-O2 -march=native -shared -fPIC -x c -".split()
        subprocess.run(["gcc", *flags, "-o", f"{folder}/read.so"], input=_SOURCE, text=True, check=True)
        read = ctypes.CDLL(f"{folder}/read.so").readAll
    cores = sorted(os.sched_getaffinity(0))
    parts = np.ones((len(cores), size // len(cores) // 64, 16), np.int32)

    def work(place: int, streams: int) -> None:
        os.sched_setaffinity(0, [cores[place]])
        read(ctypes.c_void_p(parts[place].ctypes.data), ctypes.c_long(parts.shape[1]), ctypes.c_long(streams))

    with ThreadPoolExecutor(len(cores)) as pool:

        def seconds(streams: int) -> float:
            start = time.perf_counter()
            list(pool.map(work, range(len(cores)), [streams] * len(cores)))
            return time.perf_counter() - start

        least, best = min((seconds(streams), streams) for streams in (1, 2, 4, 8) * 5)
        return parts.nbytes / least, parts.nbytes * passes / sum(seconds(best) for _ in range(passes))
