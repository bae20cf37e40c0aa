"""Runs test/**/*.mlir with the built tools and LLVM's FileCheck on the PATH."""

import os
from pathlib import Path

import lit.formats

source = Path(__file__).parent
build = Path(lit_config.params.get("build", source.parent / "build")).resolve()
llvm = Path(lit_config.params.get("llvm", "/usr/lib/llvm-22"))

config.name = "tracejit"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "test/lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "python/tracejit/bin"), str(llvm / "bin"), config.environment["PATH"]]
)
config.environment["TRACEJIT_CACHE_DIR"] = str(build / "test/lit/cache")
