"""Drives CMake, which holds the one list of sources and flags."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MODULE = "boxops_numpy._core"


class CMakeBuild(build_ext):
    def run(self) -> None:
        source = Path(__file__).resolve().parent
        build = Path(self.build_temp).resolve()
        packages = Path(self.get_ext_fullpath(MODULE)).resolve().parents[1]
        # Else a build without CUDA would ship the CUDA library of an earlier one.
        (packages / "boxops" / "libboxops_cuda.so").unlink(missing_ok=True)
        # --fresh: a cached configuration may name an isolated build environment that is gone.
        configure = ["--fresh", "-S", source, "-B", build, "-G", "Ninja"]
        configure += [f"-DPython_EXECUTABLE={sys.executable}"]
        configure += shlex.split(os.environ.get("CMAKE_ARGS", ""))
        for arguments in (
            configure,
            ["--build", build],
            ["--install", build, "--component", "python", "--prefix", packages],
        ):
            subprocess.run(["cmake", *map(str, arguments)], check=True)


setup(ext_modules=[Extension(MODULE, sources=[])], cmdclass={"build_ext": CMakeBuild})
