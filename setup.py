"""Drives CMake, which holds the one list of sources and flags."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MODULE = "boxops_numpy._core"
OPTIONAL_FILES = ("boxops/libboxops_cuda.so", "boxops/no_cuda.txt", "boxops_numpy/libgomp.so.1")


class CMakeBuild(build_ext):
    def run(self) -> None:
        source = Path(__file__).resolve().parent
        build = Path(self.build_temp).resolve()
        packages = Path(self.get_ext_fullpath(MODULE)).resolve().parents[1]
        for name in OPTIONAL_FILES:  # or those of an earlier build would be shipped
            (packages / name).unlink(missing_ok=True)
        # An earlier configuration may name an isolated build environment that is gone. The object
        # files stay, so only those that include its torch or pybind11 are compiled again.
        (build / "CMakeCache.txt").unlink(missing_ok=True)
        configure = ["-S", source, "-B", build, "-G", "Ninja"]
        configure += [f"-DPython_EXECUTABLE={Path(sys.executable).as_posix()}"]
        configure += shlex.split(os.environ.get("CMAKE_ARGS", ""))
        for arguments in (
            configure,
            ["--build", build],
            ["--install", build, "--component", "python", "--prefix", packages],
        ):
            subprocess.run(["cmake", *map(str, arguments)], check=True)


setup(ext_modules=[Extension(MODULE, sources=[])], cmdclass={"build_ext": CMakeBuild})
