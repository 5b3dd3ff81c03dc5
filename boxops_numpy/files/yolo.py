"""A YOLO `data.yaml`: the names of the classes, and the images and labels to validate on."""

import os
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from boxops_numpy.dataset import Id
from boxops_numpy.files.finding import walk
from boxops_numpy.files.image_names import from_file_names, is_image
from boxops_numpy.files.side import as_name, read_text

_MOST_UNNAMED = 100_000  # classes


class _Names(msgspec.Struct):
    names: list[str] | dict[int, str] | None = None
    nc: int = 0  # how many classes there are, which is enough without names
    kpt_shape: list[int] | None = None


class _Splits(msgspec.Struct):
    val: str | list[str]
    path: str = ""


_Part = TypeVar("_Part", _Names, _Splits)


class Split(NamedTuple):
    names: list[str]  # of the images
    photos: list[Path]
    labels: list[Path | None]  # a background image needs no file


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _load(file: Path, part: type[_Part]) -> _Part:
    import yaml  # slow to import

    try:
        data = yaml.load(read_text(file), yaml.BaseLoader)  # all text: a class may be called "no"
        if isinstance(data, dict):
            data = {key: value for key, value in data.items() if value not in ("", "null", "~")}
        return msgspec.convert(data, part, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f"{file}: {' '.join(str(error).split())}") from None


def read_names(file: Path) -> dict[Id, str]:
    """The `names` of a data.yaml; or, in any other file, a name on each line, numbered from 0."""
    if is_yaml(file):
        given = _load(file, _Names)
        names = given.names or list(map(str, range(min(given.nc, _MOST_UNNAMED))))
    else:
        names = read_text(file).rstrip().splitlines()
    if not names:
        raise ValueError(f"{file}: no class names in it")
    entries = names.items() if isinstance(names, dict) else enumerate(names)
    named: dict[Id, str] = {number: as_name(name) for number, name in entries}
    for line, name in enumerate(named.values(), 1):
        if not name and not is_yaml(file):
            raise ValueError(
                f"{file}:{line}: a blank line among the names may or may not take a class number. "
                "Delete it, or write a placeholder there."
            )
    return named


def has_keypoints(names_file: Path | None) -> bool:
    """Whether the numbers after a row's box are keypoints, and the row no polygon."""
    return bool(names_file and is_yaml(names_file) and _load(names_file, _Names).kpt_shape)


def read_split(file: Path) -> Split:
    splits = _load(file, _Splits)
    # `path` is often written for the working folder, or for the machine that the data came from.
    given = Path(splits.path.replace("\\", "/")).expanduser()
    root = next(filter(Path.is_dir, (file.parent / given, given)), file.parent)
    entries = [splits.val] if isinstance(splits.val, str) else splits.val
    listed = (photo for entry in entries if entry for photo in _photos(file, root, entry))
    photos = list(dict.fromkeys(Path(os.path.abspath(photo)) for photo in listed))
    if not photos:
        raise ValueError(f"{file}: `val` has no images")
    labels = [label if label.is_file() else None for label in map(_label_file, photos)]
    if not any(labels):
        raise ValueError(f"{file}: no image of `val` has labels, such as {_label_file(photos[0])}")
    common = os.path.commonpath([photo.parent for photo in photos])
    names = from_file_names([str(photo.relative_to(common)) for photo in photos])
    if names is None:
        raise ValueError(f"{file}: two images of `val` have the same name")
    return Split(names, photos, labels)


def _photos(file: Path, root: Path, entry: str) -> list[Path]:
    entry = entry.replace("\\", "/")
    path = root / entry
    if not path.exists() and entry.startswith("../"):  # as Roboflow writes it
        path = root / entry.removeprefix("../")
    if path.is_dir():
        return [photo for photo in walk(path) if is_image(photo.name)]
    if not path.exists():
        raise ValueError(f"{file}: `path` and `val` lead to {root / entry}, which does not exist")
    photos = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if name := line.strip().replace("\\", "/"):
            places = (path.parent / name, root / name)
            if not (photo := next(filter(Path.is_file, places), None)):
                raise ValueError(f"{path}:{number}: no such image: {places[0]}")
            photos.append(photo)
    return photos


def _label_file(photo: Path) -> Path:
    before, images, after = str(photo).rpartition(f"{os.sep}images{os.sep}")
    return Path(before + images.replace("images", "labels") + after).with_suffix(".txt")
