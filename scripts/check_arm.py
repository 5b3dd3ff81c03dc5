"""Links boxops for macOS on arm64, and runs the NEON kernels under QEMU.

Runs on x86-64 Linux, with micromamba and QEMU's user mode. Nothing here runs on macOS: the second
build is for Linux, though with the same compiler, C++ library and thread pool as the first.
"""

import argparse
from pathlib import Path

from workshop import PYTHON_VERSION, TORCH, Workshop, run

# The last release for aarch64 that comes without several GB of CUDA libraries.
SMALL_TORCH = "torch==2.10.0"


def cross_wheel(shop: Workshop, system: str, platform: str) -> Path:
    return shop.build_wheel(
        platform,
        f"-DBOXOPS_CROSS={system}",
        "-DBOXOPS_CUDA=0",
        "-DBOXOPS_OPENMP=OFF",
        f"-DBOXOPS_TORCH_DIR={packages(shop) / 'torch'}",
        f"-DPython_INCLUDE_DIR={shop.python}/include/python{PYTHON_VERSION}",
    )


def packages(shop: Workshop) -> Path:
    return shop.python / "lib" / f"python{PYTHON_VERSION}" / "site-packages"


def link_for_macos(shop: Workshop) -> None:
    shop.fetch_python("osx-arm64")
    shop.install_for(
        "aarch64-apple-darwin", packages(shop), "--no-deps", TORCH, MACOSX_DEPLOYMENT_TARGET="14.0"
    )
    cross_wheel(shop, "macos", "macosx-14.0-arm64")


def fuzz_under_qemu(shop: Workshop, cases: int) -> None:
    linux = "aarch64-manylinux_2_28"
    shop.fetch_python("linux-aarch64", "sysroot_linux-aarch64=2.28", "libstdcxx")
    shop.install_for(linux, packages(shop), SMALL_TORCH, "numpy", "pytest")
    wheel = cross_wheel(shop, "linux-aarch64", "linux-aarch64")
    shop.install_for(linux, packages(shop), "--reinstall", "--no-deps", wheel)
    system = shop.python / "aarch64-conda-linux-gnu" / "sysroot"
    python = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", system, shop.python / "bin" / "python"]
    options = ["--cases", str(cases), "--boxes", "400", "--backends", "neon-1t", "neon-3t", "numpy"]
    libraries = f"LD_LIBRARY_PATH={shop.python / 'lib'}"
    run(*python, "-m", "tests.fuzz", *options, cwd=shop.lay_out_tests(), QEMU_SET_ENV=libraries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the Pythons and the builds; about 3 GB")
    parser.add_argument("--only", choices=["macos", "neon"], help="do one of the two")
    parser.add_argument("--cases", type=int, default=300, help="random calls under QEMU")
    options = parser.parse_args()
    if options.only != "neon":
        link_for_macos(Workshop(options.folder / "macos"))
    if options.only != "macos":
        fuzz_under_qemu(Workshop(options.folder / "neon"), options.cases)
    print("== all passed")


if __name__ == "__main__":
    main()
