"""The threads of builds without OpenMP, under ThreadSanitizer."""

import os
import sys

import pytest

from tests.building import ROOT, run


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere all tests run on these threads")
def test_each_task_runs_once_and_without_races(tmp_path):
    sources = ROOT / "tests/thread_pool.cpp", ROOT / "csrc/cpu/team_pool.cpp"
    flags = "-std=c++20", "-fsanitize=thread", f"-I{ROOT}/csrc"
    run(os.environ.get("CXX", "c++"), *flags, *sources, "-o", tmp_path / "pool")
    # ThreadSanitizer cannot start under the address randomization of some kernels.
    printed = run("timeout", "60", "setarch", "-R", tmp_path / "pool", OMP_NUM_THREADS="5,2")
    assert printed == "0 faults, 5 threads by default\n"
