"""CMake builds that only the tests need. They stay in build/, so a second run only updates them."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def cmake_build(name, *options, targets=()):
    """Configures and builds build/`name`, without CUDA or the Python module, and returns it."""
    folder = ROOT / "build" / name
    path = os.pathsep.join((sysconfig.get_path("scripts"), os.environ["PATH"]))
    configure = ["-S", ROOT, "-B", folder, "-G", "Ninja", f"-DPython_EXECUTABLE={sys.executable}"]
    for arguments in (
        [*configure, "-DBOXOPS_CUDA=0", "-DBOXOPS_PYTHON=OFF", *options],
        ["--build", folder, *(["--target", *targets] if targets else [])],
    ):
        done = subprocess.run(
            ["cmake", *arguments], env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    return folder
