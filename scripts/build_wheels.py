"""Builds a manylinux wheel with CUDA and the Windows wheel, for this version of Python.

Runs on Linux, with g++, nvcc, micromamba and a CUDA build of torch.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from workshop import PYTHON_VERSION, ROOT, TORCH, Workshop, run

WINDOWS = "x86_64-pc-windows-msvc"


def windows_packages(shop: Workshop) -> Path:
    return shop.python / "Lib" / "site-packages"


def windows_wheel(shop: Workshop) -> Path:
    """Cross-compiled, against the Python and torch that Windows users have."""
    shop.fetch_python("win-64")
    shop.install_for(WINDOWS, windows_packages(shop), TORCH)
    return shop.build_wheel(
        "win-amd64",
        "-DBOXOPS_CROSS=windows",
        f"-DBOXOPS_TORCH_DIR={windows_packages(shop) / 'torch'}",
        f"-DPython_INCLUDE_DIR={shop.python / 'include'}",
        f"-DPython_LIBRARY={shop.python}/libs/python{PYTHON_VERSION.replace('.', '')}.lib",
    )


def linux_wheel(shop: Workshop) -> Path:
    torch = importlib.util.find_spec("torch")
    if not (torch and torch.origin):
        sys.exit("The Linux wheel is built against this Python's torch, and there is none.")
    shop.install_tools("auditwheel", "patchelf")
    # The wheel has its own OpenMP runtime for where torch is absent. auditwheel would add one under
    # a new name, whose threads would then compete with torch's.
    asked = [os.environ.get("CXX", "c++"), "-print-file-name=libgomp.so.1"]
    runtime = Path(subprocess.check_output(asked, text=True).strip())
    plain = shop.build_wheel(
        sysconfig.get_platform(),
        "-DBOXOPS_CUDA=1",
        f"-DBOXOPS_TORCH_DIR={Path(torch.origin).parent}",
        f"-DBOXOPS_OPENMP_RUNTIME={runtime.resolve()}",
        CUDA_VISIBLE_DEVICES="",  # so that it is not built for this machine's GPUs alone
    )
    repaired = plain.with_name("manylinux")
    run(
        *(shop.tools / "auditwheel", "repair", "--exclude", "libtorch_*", "-w", repaired, plain),
        PATH=shop.path,
    )
    return next(repaired.glob("*.whl"))


def main() -> None:
    builders = {"linux": linux_wheel, "windows": windows_wheel}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=builders, help="build one of the two")
    parser.add_argument("--work", type=Path, default=ROOT / "build", help="default: build/")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist/")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for system in [options.only] if options.only else builders:
        wheel = builders[system](Workshop(options.work / system))
        print("made", shutil.copy(wheel, options.out))


if __name__ == "__main__":
    main()
