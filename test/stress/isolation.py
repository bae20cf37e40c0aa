"""Runs a function in a new process, where it may measure memory, lower limits, hang or crash."""

import faulthandler
import gc
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from benchmarks.probes import resident_bytes

PATIENCE_SECONDS = 1800


def isolated(function, *arguments, **environment):
    """Its cache is empty, unless the environment names one."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, {"TRACEJIT_CACHE_DIR": cache} | environment),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_within_patience, function, *arguments).result()


def _within_patience(function, *arguments):
    faulthandler.enable()
    faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
    return function(*arguments)


def resident_megabytes():
    gc.collect()
    return resident_bytes("VmRSS") / 2**20
