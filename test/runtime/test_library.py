"""What a deployed program depends on: the shared library's size, links and exports."""

import re
import subprocess
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "build/python/tracejit"
LIBRARY = PACKAGE / "lib/libtracejit_runtime.so"
SYSTEM = {"libc", "libm", "libstdc++", "libgcc_s", "libpthread", "ld-linux-x86-64"}


def needed(binary):
    listing = subprocess.check_output(["readelf", "--dynamic", binary], text=True)
    return set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", listing))


def test_is_small(tmp_path):
    """The promise is 500 KB. This limit is near the present size, so that growth is a decision."""
    subprocess.run(["strip", "-o", tmp_path / "stripped.so", LIBRARY], check=True)
    assert (tmp_path / "stripped.so").stat().st_size < 400_000


def test_needs_only_system_libraries():
    assert {"libc"} <= needed(LIBRARY) <= SYSTEM
    assert needed(PACKAGE / "bin/tj-run") - SYSTEM == {"libtracejit_runtime"}
    assert needed(PACKAGE / "bin/tj-inspect") <= SYSTEM


def test_the_compiler_needs_no_llvm_installed():
    assert needed(PACKAGE / "lib/libtracejit_compiler.so") - SYSTEM <= {"libtracejit_runtime", "libz", "libzstd"}


def test_exports_exactly_the_header():
    header = (PACKAGE / "include/tracejit/runtime.h").read_text()
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", "-j", LIBRARY], text=True)
    assert set(listing.split()) == set(re.findall(r"TJ_API [^(;]*?(tj_\w+)\(", header))
