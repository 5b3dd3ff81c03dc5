"""Image files and their sizes, which turn relative coordinates into pixels."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from boxops_numpy.dataset import Boxes, SomeBoxes
from boxops_numpy.files import image_names
from boxops_numpy.files.finding import walk
from boxops_numpy.files.side import Side, as_name
from boxops_numpy.terminal import progress

if TYPE_CHECKING:
    from PIL import Image  # slow to import

# The folder of the images, or the one (width, height) that they all have.
ImageSizes = str | Path | Sequence[float] | None

ASK_FOR_SIZES = "Pass --images FOLDER or --image-size WIDTH HEIGHT."
ORIENTATION = 0x0112  # the EXIF tag
ON_ITS_SIDE = (5, 6, 7, 8)

_pixel_limit_lock = threading.RLock()


class Photos(NamedTuple):
    names: Sequence[str]
    files: Sequence[Path]

    def find(self, names: Sequence[str]) -> list[Path | None]:
        places = image_names.find(names, self.names, "the photo")
        return [self.files[place] if place >= 0 else None for place in places]


KnownSizes = Photos | Sequence[float] | None


def resolve(image_sizes: ImageSizes, truth: Side | None = None) -> KnownSizes:
    """A folder's photos, at any depth. Without `image_sizes`, those of a data.yaml."""
    if image_sizes is None and truth and truth.photos:
        return Photos(truth.images.titles, truth.photos)
    if not isinstance(image_sizes, str | Path):
        return image_sizes
    from PIL import Image

    folder, formats = Path(image_sizes), Image.registered_extensions()
    files = [file for file in walk(folder) if formats.get(file.suffix.lower()) in Image.OPEN]
    by_name: dict[str, Path] = {}
    for file in files:
        path = as_name(file.relative_to(folder).as_posix())
        stem = path.rpartition(".")[0]
        by_name[path if stem in by_name else stem] = file  # a.png beside a.jpg
    return Photos(list(by_name), list(by_name.values()))


@contextmanager
def open_photo(file: str | Path) -> Iterator["Image.Image"]:
    """Lifts Pillow's limit on pixels, which aerial images pass. Whoever decodes must set one."""
    from PIL import Image

    with _pixel_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            # Given a path, Pillow maps a raw TIFF into memory, and scrambles one on its side.
            with open(file, "rb") as opened, closing(Image.open(opened)) as photo:
                yield photo
        except Image.UnidentifiedImageError:
            raise ValueError(f"{file}: cannot identify image file") from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def orientation(photo: "Image.Image") -> int:
    if photo.format == "PNG" and "exif" not in photo.info:
        return 1  # its getexif() would decode all pixels
    return photo.getexif().get(ORIENTATION, 1)


def upright_size(photo: "Image.Image") -> tuple[int, int]:
    width, height = photo.size
    if photo.format == "TIFF":  # some versions of Pillow have turned `size` already
        width, height = photo.getexif()[0x0100], photo.getexif()[0x0101]
    return (height, width) if orientation(photo) in ON_ITS_SIDE else (width, height)


def size_of(file: str | Path) -> tuple[int, int]:
    with open_photo(file) as photo:
        return upright_size(photo)


def are_known(sizes: np.ndarray) -> np.ndarray:
    return (sizes.min(1) > 0) & (sizes.max(1) < 2**31)


def complete(sizes: np.ndarray, names: Sequence[str], known: KnownSizes) -> np.ndarray:
    """`sizes`, with those that are unknown taken from `known` where it has them."""
    sizes, unknown = sizes.copy(), np.flatnonzero(~are_known(sizes)).tolist()
    if isinstance(known, Photos):
        files = known.find([names[image] for image in unknown])
        for image, file in zip(progress(unknown, "measuring"), files, strict=True):
            if file:
                sizes[image] = size_of(file)
    elif known is not None:
        size = np.array([known], float)
        if size.shape != (1, 2) or not are_known(size):
            raise ValueError(f"the image size must be a positive width and height, got {known}")
        sizes[unknown] = size
    return sizes


def in_pixels(side: Side, boxes: SomeBoxes, sizes: np.ndarray, names: Sequence[str]) -> SomeBoxes:
    """`boxes` are the side's, with `images` that index `sizes` and `names`."""
    return boxes.scaled(_size_of_each(side, boxes, sizes, names)) if side.relative else boxes


def own_sizes(side: Side, boxes: Boxes, known: KnownSizes) -> np.ndarray:
    """The image's size for some of the side's boxes, where there is no other side to know it."""
    names = side.images.titles
    return _size_of_each(side, boxes, complete(side.sizes, names, known), names)


def _size_of_each(side: Side, boxes: Boxes, sizes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    if not (known := are_known(sizes)[boxes.images]).all():
        row = int(known.argmin())
        place = side.locate(row) if len(boxes) == len(side.boxes) else side.source.path
        raise ValueError(
            f"{place}: the coordinates are relative, and the size of the image "
            f"{names[boxes.images[row]]!r} is unknown. {ASK_FOR_SIZES}"
        )
    return sizes[boxes.images]
