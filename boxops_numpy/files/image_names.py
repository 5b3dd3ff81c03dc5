"""Finds the same image under the names that different tools give it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from boxops_numpy.files.side import as_name

IMAGE_SUFFIXES = frozenset(
    "avif bmp dcm dng gif heic jfif jp2 jpe jpeg jpg mpo pfm pgm png ppm tif tiff webp".split()  # noqa: SIM905
)
_SEPARATOR = re.compile(r"[ _-]")


def is_image(name: str) -> bool:
    stem, _, suffix = name.rpartition(".")
    return bool(stem) and suffix.lower() in IMAGE_SUFFIXES


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name


def from_file_names(file_names: Sequence[str]) -> list[str] | None:
    """Paths without their extensions, or with them if only those tell the images apart."""
    paths = [as_name(name).replace("\\", "/") for name in file_names]
    choices = (list(map(without_suffix, paths)), paths)
    return next((names for names in choices if len(set(names) - {""}) == len(paths)), None)


def shortest(names: Sequence[str]) -> Sequence[str]:
    """The names without their folders, unless only those tell the images apart."""
    stems = [name.rpartition("/")[2] for name in names]
    return stems if len(set(stems)) == len(stems) else names


def _parts(name: str) -> tuple[str, ...]:
    """The folders and the stem, in one spelling for `IMG-2`, `img_2.jpg`; `007` and `7`."""
    path = _SEPARATOR.sub("_", without_suffix(name.replace("\\", "/")).casefold())
    *folders, stem = path.split("/")
    return *(folder for folder in folders if folder != "."), stem.lstrip(
        "0"
    ) if stem.isdigit() else stem


def find(names: Sequence[str], targets: Sequence[str], what: str) -> list[int]:
    """Each name's index in `targets`, or -1. `what` says whose the targets are, for a message.

    A name that is not there as it is goes to the target that shares most of the end of its path,
    whatever the letter case and the image extension.
    """
    exact = {name: i for i, name in enumerate(targets)}
    places = [exact.get(name, -1) for name in names]
    if -1 not in places:
        return places
    target_parts, name_parts = list(map(_parts, targets)), list(map(_parts, names))
    by_ending = defaultdict(list)
    for i, parts in enumerate(target_parts):
        for start in range(len(parts)):
            by_ending[parts[start:]].append(i)
    shared_folders = {parts[-2:-1] for parts in target_parts} & {p[-2:-1] for p in name_parts}
    owners = {place: i for i, place in enumerate(places) if place >= 0}

    for i, parts in enumerate(name_parts):
        endings = (parts[start:] for start in range(len(parts)))
        if places[i] >= 0 or not (found := next(filter(None, map(by_ending.get, endings)), None)):
            continue
        folders = {parts[-2:-1], target_parts[found[0]][-2:-1]}
        if len(folders - {()}) == 2 and folders & shared_folders:
            continue  # day/1 is not night/1
        if len(found) > 1:
            first, second = (targets[j] for j in found[:2])
            raise ValueError(f"the image {names[i]!r} could be {what} {first!r} or {second!r}")
        if (owner := owners.setdefault(found[0], i)) != i:
            if len(folders) == 2 and names[owner] == targets[found[0]]:
                continue  # nor is it 1, where both sides have a 1 of their own
            raise ValueError(
                f"{names[owner]!r} and {names[i]!r} could both be {what} {targets[found[0]]!r}"
            )
        places[i] = found[0]
    return places
