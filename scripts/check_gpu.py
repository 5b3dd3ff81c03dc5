"""Builds boxops in place with the installed torch, offline; then tests and times it on the GPU.

Needs nvcc, CMake, ninja, pytest, numpy and torchvision; matplotlib for the plot.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "gpu"
PYTHON = [sys.executable, "-m"]

Command = list[object]


def run_step(name: str, commands: list[Command], seconds: int, **variables: str) -> bool:
    """Runs the commands until one fails or is out of time. Returns whether none did."""
    started, log = time.monotonic(), BUILD / f"{name}.log"
    with log.open("w") as output:
        passed = all(
            subprocess.call(
                ["timeout", "--verbose", "--kill-after=5", str(seconds), *map(str, command)],
                cwd=ROOT,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            == 0
            for command in commands
        )
    verdict = f"== {name}: {'passed' if passed else 'FAILED'} in {time.monotonic() - started:.0f} s"
    print(verdict, *log.read_text().splitlines()[-3 if passed else -30 :], sep="\n", flush=True)
    return passed


def build_commands() -> list[Command]:
    options = [f"-DPython_EXECUTABLE={sys.executable}", "-DBOXOPS_CUDA=1"]
    return [
        ["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *options],
        ["cmake", "--build", BUILD],
        ["cmake", "--install", BUILD, "--component", "python", "--prefix", ROOT],
    ]


def run_checks(rehearsal: bool) -> list[bool]:
    """Side by side, since they spend most of their time on the CPU."""
    tests = [
        "tests/ops",
        "tests/test_assignment.py",
        "tests/test_cuda.py",
        "tests/test_gradients.py",
        "tests/test_task_aligned.py",
        "tests/test_torchscript.py",
        "tests/export/test_loss.py",
    ]
    chosen = "harness and values" if rehearsal else "cuda and not harness"
    pytest: Command = [*PYTHON, "pytest", "-q", "--durations=5", "-k", chosen]
    steps = [
        partial(run_step, Path(path).stem, [[*pytest, path]], 300, OMP_NUM_THREADS="2")
        for path in tests[: 1 if rehearsal else None]
    ]
    tour: Command = [*PYTHON, "tests.tour", "cpu" if rehearsal else "cuda"]
    for tool in ["tour"] if rehearsal else ["memcheck", "racecheck"]:
        checker = [sanitizer(), "--tool", tool, "--error-exitcode=1", "--kernel-name=kns=boxops"]
        command = tour if rehearsal else [*checker, *tour]
        # Without torch's cache each tensor is an allocation of its own, whose ends memcheck sees.
        steps.append(
            partial(
                run_step,
                tool,
                [command],
                120,
                PYTORCH_NO_CUDA_MEMORY_CACHING="1",
                OMP_NUM_THREADS="2",
            )
        )
    with ThreadPoolExecutor(len(steps)) as pool:
        return list(pool.map(lambda step: step(), steps))


def sanitizer() -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    return shutil.which("compute-sanitizer") or str(toolkit / "compute-sanitizer")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the log, table, JSON and plot")
    parser.add_argument("--captures", type=Path, help="detector output for the benchmark")
    parser.add_argument("--rehearse", action="store_true", help="a short run without a GPU")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    benchmark: Command = [*PYTHON, "bench", "--out", options.out.resolve()]
    benchmark += ["--gpu-rows", "--quick"] if options.rehearse else ["--device", "cuda"]
    benchmark += ["--captures", options.captures.resolve()] if options.captures else []

    BUILD.mkdir(parents=True, exist_ok=True)
    for log in BUILD.glob("*.log"):
        log.unlink()
    passed = run_step("build", build_commands(), 600)
    if passed:
        passed = all([*run_checks(options.rehearse), run_step("benchmark", [benchmark], 420)])
    logs = (f"== {log.stem}\n{log.read_text()}" for log in sorted(BUILD.glob("*.log")))
    (options.out / "check.log").write_text("".join(logs))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
