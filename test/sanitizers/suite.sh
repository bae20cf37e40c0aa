#!/usr/bin/env bash
# Runs all tests, or just pytest with the arguments, on a build with AddressSanitizer and UndefinedBehaviorSanitizer.
# `./dev sanitize` first makes the plain build, which supplies the GPU's stand-ins.
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$PWD/build-sanitized

[[ -f $build/build.ninja ]] || cmake --preset sanitized --log-level=WARNING
targets=(tj_core tj-opt tj-run tj-inspect)
(($#)) || targets+=(unit-tests)
ninja -C "$build" -j "$(nproc)" "${targets[@]}"

# Each process writes its findings to a file, so none is lost with a subprocess that was meant to fail.
findings=$build/findings
rm -rf "$findings"
mkdir "$findings"
# MLIR and LLVM are prebuilt. Their allocators, inlined into our code, poison memory that theirs then hands out without
# unpoisoning it. Python frees little at its exit, and test/stress looks for leaks instead.
export ASAN_OPTIONS=log_path=$findings/address:allow_user_poisoning=0:detect_leaks=0:allocator_may_return_null=1
export UBSAN_OPTIONS=log_path=$findings/undefined:print_stacktrace=1
export PYTHONPATH=$build/python TRACEJIT_CACHE_DIR=$findings/../cache
rm -rf "$TRACEJIT_CACHE_DIR"
# Many tests start a Python, and parsing is slow with a checked malloc.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=$build/bytecode

# The sanitizer must find the C++ library's functions as it starts, and Python does not load them.
preload="$(clang-22 -print-file-name=libclang_rt.asan-x86_64.so) $(clang++-22 -print-file-name=libstdc++.so.6)"
# The sanitizer wraps dlopen, which then ignores the caller's own search path.
export LD_LIBRARY_PATH=$build/python/tracejit/lib
sanitized_pytest() {
  LD_PRELOAD=$preload PYTHONMALLOC=malloc "$1/bin/pytest" --quiet -m "not unsanitized" \
    --override-ini "pythonpath=$build/python . test/frontend test/cuda" "${@:2}"
}

status=0
if [[ $* == *test/torch* ]]; then
  sanitized_pytest .venv-torch --confcutdir test/torch "$@" || status=1
elif (($#)); then
  sanitized_pytest .venv "$@" || status=1
else
  ctest --test-dir "$build" --output-on-failure --parallel "$(nproc)" || status=1
  .venv/bin/lit --succinct --verbose --param "build=$build" test || status=1
  sanitized_pytest .venv --dist worksteal --numprocesses "$(nproc)" || status=1
fi
if grep --no-filename -r -E 'SUMMARY|ERROR' "$findings" | sort | uniq -c | grep .; then
  echo "The reports are in $findings"
  status=1
fi
exit $status
