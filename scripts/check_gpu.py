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
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "gpu"
PYTHON = [sys.executable, "-m"]

Command = list[object]


def run_step(name: str, commands: list[Command]) -> tuple[bool, str]:
    """Runs the commands until one fails. Returns whether none did, and all that they printed."""
    started, output, passed = time.monotonic(), "", True
    for command in commands:
        done = subprocess.run(
            list(map(str, command)),
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        output += done.stdout
        if not (passed := done.returncode == 0):
            break
    verdict = f"== {name}: {'passed' if passed else 'FAILED'} in {time.monotonic() - started:.0f} s"
    print(verdict, *output.splitlines()[-3 if passed else -40 :], sep="\n", flush=True)
    return passed, f"{verdict}\n{output}\n"


def build_commands() -> list[Command]:
    options = [f"-DPython_EXECUTABLE={sys.executable}", "-DBOXOPS_CUDA=1"]
    return [
        ["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *options],
        ["cmake", "--build", BUILD],
        ["cmake", "--install", BUILD, "--component", "python", "--prefix", ROOT / "boxops"],
    ]


def checks(rehearsal: bool) -> dict[str, Command]:
    tests = ["tests/ops", "tests/test_cuda.py", "tests/test_torchscript.py"]
    chosen = "harness and values" if rehearsal else "cuda and not harness"
    steps: dict[str, Command] = {"tests": [*PYTHON, "pytest", "-q", *tests, "-k", chosen]}
    fuzz = [*PYTHON, "tests.fuzz", "--cases", 5 if rehearsal else 120, "--boxes", 6000]
    if rehearsal:
        return steps | {"fuzzer": fuzz}
    for tool in ("memcheck", "racecheck"):
        # Without torch's cache each tensor is an allocation of its own, whose ends memcheck sees.
        steps[tool] = [
            *("env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", sanitizer(), "--tool", tool),
            *("--error-exitcode", 1, "--kernel-name", "kns=boxops", *fuzz, "--device", "cuda"),
        ]
    return steps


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

    results = [run_step("build", build_commands())]
    if results[0][0]:
        with ThreadPoolExecutor(1 if options.rehearse else None) as pool:
            steps = checks(options.rehearse)
            results += pool.map(lambda name: run_step(name, [steps[name]]), steps)
        results.append(run_step("benchmark", [benchmark]))  # with the GPU to itself
    (options.out / "check.log").write_text("".join(output for _, output in results))
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
