"""Builds the Windows wheel, installs it into a Windows Python under Wine, and tests it there.

Runs on x86-64 Linux, with Wine and micromamba. A second run in the same folder redoes only what
changed, and then the tests.
"""

import argparse
import shutil
import sys
from functools import partial
from pathlib import Path, PureWindowsPath

from build_wheels import WINDOWS, windows_packages, windows_wheel
from workshop import PROJECT, Workshop, run

TESTS = [
    "tests/ops",
    "tests/evaluation",
    "tests/test_cli_files.py",
    "tests/test_devices.py",
    "tests/test_gradients.py",
    "tests/test_native.py",
    "tests/test_paths.py",
    "tests/test_process.py",
    "tests/test_torchscript.py",
]
TEST_PACKAGES = ["hypothesis", "pycocotools", "pytest", "scipy", "shapely", "torchvision"]
# Python brings these. With Wine's own in their place, an op that raised RuntimeError hung.
MICROSOFT_LIBRARIES = "ucrtbase,msvcp140,msvcp140_atomic_wait,vcruntime140,vcruntime140_1"
WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import boxops_numpy
from boxops_numpy import _core
assert _core.simd_targets() == sys.argv[1:], _core.simd_targets()
assert boxops_numpy.nms([[0, 0, 2, 2], [0, 0, 2, 3]], [1, 2], 0.5).tolist() == [1]
"""


def as_windows(path: Path) -> str:
    return str(PureWindowsPath("Z:", path))


def simd_targets_here() -> list[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {"avx512": "avx512vl", "avx2": "avx2", "sse2": "sse2"}
    return [target for target, flag in needs.items() if flag in flags]


def start_wine(shop: Workshop) -> dict[str, str]:
    """Returns the variables under which Wine runs the workshop's Python."""
    variables = {"WINEPREFIX": str(shop.folder / "wine"), "WINEDEBUG": "-all"}
    no_downloads = "mscoree,mshtml="
    if not (shop.folder / "wine").exists():
        run("wineboot", "--init", WINEDLLOVERRIDES=no_downloads, **variables)
    return variables | {
        "WINEDLLOVERRIDES": f"{no_downloads};{MICROSOFT_LIBRARIES}=n,b",
        "WINEPATH": ";".join(map(as_windows, (shop.python, shop.python / "Library" / "bin"))),
        "KMP_AFFINITY": "disabled",  # torch's OpenMP would ask for NUMA nodes, which Wine lacks
        "PYTHONPATH": "",
        "PYTHONDONTWRITEBYTECODE": "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for Wine, Python and the build; about 3 GB")
    parser.add_argument("pytest", nargs=argparse.REMAINDER, help="replaces pytest's arguments")
    options = parser.parse_args()
    if not shutil.which("wine"):
        sys.exit("This needs Wine. On Debian or Ubuntu, run `apt-get install wine wine64`.")

    shop = Workshop(options.folder)
    wheel = windows_wheel(shop)
    for_eval = PROJECT["project"]["optional-dependencies"]["eval"]
    shop.install_for(WINDOWS, windows_packages(shop), "pip", "numpy", *for_eval, *TEST_PACKAGES)
    wine = partial(run, "wine", cwd=shop.lay_out_tests(), **start_wine(shop))
    python = partial(wine, shop.python / "python.exe")
    python(
        "-m", "pip", "install", "--force-reinstall", "--no-deps", "--no-index", as_windows(wheel)
    )
    wine(shop.python / "Scripts" / "boxops.exe", "demo")
    python("-c", WITHOUT_TORCH, *simd_targets_here())
    python("-m", "pytest", "-q", "-o", "faulthandler_timeout=300", *(options.pytest or TESTS))
    print("== all passed:", wheel)


if __name__ == "__main__":
    main()
