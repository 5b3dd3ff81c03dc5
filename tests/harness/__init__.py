"""The CUDA kernels' own source, run on the host as `torch.ops.boxops_harness`."""

import ctypes
import os
import zlib
from contextlib import contextmanager
from functools import cache

import torch

from tests.building import cmake_build

LIBRARY = "tests/harness/libboxops_harness.so"


@cache
def library():
    """Builds and loads it, unless BOXOPS_HARNESS_LIBRARY names a build."""
    path = os.environ.get("BOXOPS_HARNESS_LIBRARY") or (
        cmake_build("harness", "-DBOXOPS_HARNESS=ON", targets=["boxops_harness"]) / LIBRARY
    )
    torch.ops.load_library(path)
    return ctypes.CDLL(path)


@contextmanager
def running():
    """Each test gets its own schedules and poison, and the same ones every time."""
    library().harness_seed(zlib.crc32(os.environ.get("PYTEST_CURRENT_TEST", "").encode()))
    yield
