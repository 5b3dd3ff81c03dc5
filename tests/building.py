"""CMake builds that only the tests need. They stay in build/, so a second run only updates them."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# This build type adds no flags. Optimizing takes longer than it saves in a short run.
UNOPTIMIZED = "-DCMAKE_BUILD_TYPE=None"


def run(*command, status=0, cwd=None, **variables):
    """Returns the output. Finds this Python's cmake and ninja even if it is not on the PATH."""
    path = os.pathsep.join((sysconfig.get_path("scripts"), os.environ["PATH"]))
    settings = os.environ | {"PATH": path} | variables
    done = subprocess.run(command, cwd=cwd, env=settings, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def build_project(source, folder, *options, targets=("all",)):
    # The cached ninja may be that of a virtual environment that is gone.
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", "-UCMAKE_MAKE_PROGRAM", *options)
    run("cmake", "--build", folder, "--target", *targets)
    return folder


def cmake_build(name, *options, targets=("all",)):
    """Builds boxops in build/`name`, by default without CUDA or the Python module."""
    defaults = f"-DPython_EXECUTABLE={sys.executable}", "-DBOXOPS_CUDA=0", "-DBOXOPS_PYTHON=OFF"
    return build_project(ROOT, ROOT / "build" / name, *defaults, *options, targets=targets)
