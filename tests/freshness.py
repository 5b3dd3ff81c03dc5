"""Whether the compiled libraries were built from this checkout's C++."""

import hashlib

from boxops_numpy import _native
from tests.building import ROOT


def changed_sources(checksums=_native.folder / "sources.sha256"):
    """The files that differ from what the build recorded, or that only one of the two has."""
    built = {tuple(line.split(maxsplit=1)) for line in checksums.read_text().splitlines()}
    present = {
        (hashlib.sha256(file.read_bytes()).hexdigest(), file.relative_to(ROOT).as_posix())
        for file in ROOT.glob("csrc/**/*")
        if file.suffix in (".h", ".cpp", ".cuh", ".cu")
    }
    return sorted({name for _, name in built ^ present})


def complaint(changed):
    return (
        f"the libraries in {_native.folder.parent} were built from other C++ than this: "
        f"{', '.join(changed[:3])}{' and more' * (len(changed) > 3)} changed. "
        f"To test it, {_native.REBUILD}."
    )
