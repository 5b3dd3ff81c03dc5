"""All the C++, and the CUDA kernels on the host, under ASan and UBSan."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

import boxops
from tests import fuzz, harness, tour
from tests import generators as make
from tests.backends import BACKENDS, assert_same
from tests.building import ROOT, UNOPTIMIZED, cmake_build, run
from tests.evaluation.samples import as_tensors, random_coco

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD and /proc"),
]


def large_calls():
    """Random calls with sizes on which the kernels use their index and threads."""
    for op in ("nms", "batched_nms", "multiclass_nms"):
        for case in range(6):
            yield op, fuzz.DRAWS[op](make.seeded(1, case), 24_000)


def run_kernels():
    assert fuzz.main(["--cases", "280", "--boxes", "700"]) == 0
    with harness.running():
        for op, args, expected in tour.calls_with_answers(128, in_rounds=3100):
            assert_same(getattr(torch.ops.boxops_harness, op)(*args), expected)
    sizes = []
    for op, args in large_calls():
        sizes.append(args[1].numel())
        expected = BACKENDS[0].run(op, *args)
        for backend in BACKENDS[1:]:
            if backend.fits(op, *args):
                assert_same(backend.run(op, *args), expected)
    assert max(sizes) > 16_000
    # One group, large enough for threads to share each step of building its index.
    rng = make.seeded(2)
    one_group = make.boxes(rng, 40_000), make.scores(rng, 40_000), 0.5
    assert_same(BACKENDS[1].run("nms", *one_group), BACKENDS[0].run("nms", *one_group))


def run_evaluator():
    for seed in range(12):
        for protocol in ("coco", "voc", "voc07"):
            evaluator = boxops.evaluation.Evaluator(protocol, diagnose=protocol == "voc")
            evaluator.update(*as_tensors(*random_coco(seed, images=1 + seed**2 // 2)))
            assert 0 <= (evaluator.compute().to_dict()["mAP"] or 0) <= 1


def main():
    """Runs in the sanitized process, and prints the libraries of ours that it has loaded."""
    run_kernels()
    run_evaluator()
    mapped = {
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    }
    for path in map(Path, mapped):
        if ".so" in path.suffixes and path.parent.name in ("boxops", "boxops_numpy", "harness"):
            print("loaded", path)


def test_no_sanitizer_finds_a_fault(tmp_path):
    options = "-DBOXOPS_SANITIZE=ON", "-DBOXOPS_HARNESS=ON", "-DBOXOPS_PYTHON=ON"
    build = cmake_build("sanitized", UNOPTIMIZED, *options)
    # Copies of the packages in the working folder, where Python looks first.
    for package in ("boxops", "boxops_numpy"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.so"))
    run("cmake", "--install", build, "--component", "python", "--prefix", tmp_path)

    # The C++ runtime is loaded early too, or AddressSanitizer cannot intercept exceptions.
    compiler = os.environ.get("CXX", "c++")
    runtimes = (run(compiler, f"-print-file-name=lib{name}.so") for name in ("asan", "stdc++"))
    output = run(
        sys.executable,
        "-c",
        "from tests.test_sanitizers import main; main()",
        cwd=tmp_path,
        PYTHONPATH=str(ROOT),
        BOXOPS_HARNESS_LIBRARY=str(build / harness.LIBRARY),
        LD_PRELOAD=":".join(path.strip() for path in runtimes),
        ASAN_OPTIONS="detect_leaks=0",  # Python and torch free little at exit
        UBSAN_OPTIONS="print_stacktrace=1",
    )

    loaded = {Path(line[7:]) for line in output.splitlines() if line.startswith("loaded ")}
    assert loaded == {*tmp_path.glob("*/*.so"), build / harness.LIBRARY} and len(loaded) == 4
    for library in loaded:
        code = library.read_bytes()
        assert b"__asan_report_load" in code and b"__ubsan_handle_add_overflow_abort" in code
