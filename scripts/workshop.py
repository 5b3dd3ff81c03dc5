"""A folder in which boxops is built for one system. What is in it is reused by the next run."""

import filecmp
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from threading import Thread

import tomllib

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
REQUIREMENTS = [line.partition(";")[0] for line in PROJECT["build-system"]["requires"]]
TORCH = next(line for line in REQUIREMENTS if line.startswith("torch"))
# A wheel is for the Python version that runs the script.
PYTHON_VERSION = "{}.{}".format(*sys.version_info)


def _print_all(process: Popen[bytes]) -> None:
    while process.stdout and (text := os.read(process.stdout.fileno(), 4096)):
        os.write(sys.stdout.fileno(), text)


def run(*command: object, cwd: Path | str | None = None, **variables: str) -> None:
    """Ends the script if the command fails."""
    words, started = [str(word) for word in command], time.monotonic()
    print("==", shlex.join(words), flush=True)
    if not shutil.which(words[0]):
        sys.exit(f"{words[0]} is not on the PATH. docs/install.md lists what this script needs.")
    # Through a pipe, since Python under Wine does not start if its output is a file. Wine's own
    # services may keep that pipe open long after the command has ended.
    settings = os.environ | variables
    process = Popen(words, cwd=cwd, env=settings, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT)
    printer = Thread(target=_print_all, args=[process], daemon=True)
    printer.start()
    status = process.wait()
    printer.join(timeout=1)
    if status:
        sys.exit(f"FAILED with status {status}: {shlex.join(words)}")
    print(f"== took {time.monotonic() - started:.0f} s", flush=True)


class Workshop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.source = self.folder / "source"  # a copy of the checkout
        self.tools = self.folder / "tools" / "bin"  # of a virtual environment for this machine
        self.python = self.folder / "python"  # a Python for the other system
        self.path = f"{self.tools}{os.pathsep}{os.environ['PATH']}"
        self._copy_source()
        self._install_tools()

    def _copy_source(self) -> None:
        """A file that is the same keeps its date, so that only what changed is compiled again."""
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        listed = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
        names = {name for name in listed if (ROOT / name).is_file()}
        names = {name for name in names if not (ROOT / name).is_relative_to(self.folder)}
        record = self.folder / "source.txt"
        for name in set(record.read_text().splitlines() if record.exists() else ()) - names:
            (self.source / name).unlink(missing_ok=True)
        for name in names:
            copy = self.source / name
            if not (copy.exists() and filecmp.cmp(ROOT / name, copy, shallow=False)):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy)
        record.write_text("\n".join(sorted(names)))

    def _install_tools(self) -> None:
        """The build requirements of every system, but for torch, and an installer."""
        if not self.tools.exists():
            run(sys.executable, "-m", "venv", self.tools.parent)
        self.install_tools("uv", *(line for line in REQUIREMENTS if line != TORCH))

    def install_tools(self, *requirements: str) -> None:
        run(self.tools / "python", "-m", "pip", "install", "--quiet", "--no-compile", *requirements)

    def fetch_python(self, conda_platform: str, *others: str) -> None:
        if not self.python.exists():
            options = ["--yes", "--quiet", "--platform", conda_platform, "--prefix", self.python]
            packages = ["--channel", "conda-forge", f"python={PYTHON_VERSION}", *others]
            run("micromamba", "create", *options, *packages)

    def install_for(
        self, platform: str, target: Path, *arguments: object, **variables: str
    ) -> None:
        """Installs packages for another system. pip would choose this system's dependencies."""
        options = ["--python-platform", platform, "--python-version", PYTHON_VERSION]
        options += ["--quiet", "--python", str(self.tools / "python"), "--target", str(target)]
        run(self.tools / "uv", "pip", "install", *options, *arguments, **variables)

    def build_wheel(self, platform: str, *options: str, **variables: str) -> Path:
        """`platform` is as `sysconfig.get_platform()` gives it there. `options` go to CMake."""
        wheels = self.folder / "wheel"
        # setuptools would pack the Python files of an earlier run, even those that are gone.
        for stale in (wheels, *self.source.glob("build/lib.*")):
            shutil.rmtree(stale, ignore_errors=True)
        pip_options = ["--verbose", "--no-deps", "--no-build-isolation", "--wheel-dir", wheels]
        run(
            *(self.tools / "python", "-m", "pip", "wheel", *pip_options, self.source),
            PATH=self.path,
            CMAKE_ARGS=f"{shlex.join(options)} {os.environ.get('CMAKE_ARGS', '')}",
            _PYTHON_HOST_PLATFORM=platform,
            **variables,
        )
        return next(wheels.glob("*.whl"))

    def lay_out_tests(self) -> Path:
        """A folder with the tests and what they read, from which only the wheel can be imported."""
        folder = self.folder / "checks"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.source, folder, ignore=shutil.ignore_patterns("boxops*", "build"))
        return folder
