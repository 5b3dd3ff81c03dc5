"""The sizes of images, which turn relative coordinates into pixels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from boxops_numpy.dataset import SomeBoxes
from boxops_numpy.files.side import Side, as_name
from boxops_numpy.terminal import progress

if TYPE_CHECKING:
    from PIL import Image  # slow to import

# The folder of the images, or the one (width, height) that they all have.
ImageSizes = str | Path | Sequence[float] | None

ASK_FOR_SIZES = "Pass --images FOLDER or --image-size WIDTH HEIGHT."


def list_photos(image_sizes: ImageSizes) -> dict[str, Path] | None:
    """The image files by stem, if `image_sizes` is a folder."""
    if not isinstance(image_sizes, str | Path):
        return None
    from PIL import Image

    known = Image.registered_extensions()
    files = sorted(Path(image_sizes).iterdir())
    return {as_name(file.stem): file for file in files if known.get(file.suffix.lower())}


def open_photo(file: str | Path) -> "Image.Image":
    from PIL import Image

    try:
        return Image.open(file)
    except Image.DecompressionBombError as error:
        raise ValueError(f"{file}: {error}") from None


def upright_size(file: str | Path) -> tuple[int, int]:
    from PIL import ExifTags

    with open_photo(file) as photo:
        # A PNG's getexif() would decode all its pixels.
        exif = {} if photo.format == "PNG" and "exif" not in photo.info else photo.getexif()
        turned = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (photo.height, photo.width) if turned else photo.size


def are_known(sizes: np.ndarray) -> np.ndarray:
    return (sizes.min(1) > 0) & (sizes.max(1) < 2**31)


def complete(sizes: np.ndarray, stems: Sequence[str], image_sizes: ImageSizes) -> np.ndarray:
    """`sizes`, with those that are unknown taken from `image_sizes` where it has them."""
    sizes, unknown = sizes.copy(), np.flatnonzero(~are_known(sizes)).tolist()
    if (photos := list_photos(image_sizes)) is not None:
        for image in progress(unknown, "measuring"):
            if stems[image] in photos:
                sizes[image] = upright_size(photos[stems[image]])
    elif image_sizes is not None:
        size = np.array([image_sizes], float)
        if size.shape != (1, 2) or not are_known(size):
            raise ValueError(
                f"the image size must be a positive width and height, got {image_sizes}"
            )
        sizes[unknown] = size
    return sizes


def in_pixels(side: Side, boxes: SomeBoxes, sizes: np.ndarray, stems: Sequence[str]) -> SomeBoxes:
    """`boxes` are the side's, with `images` that index `sizes` and `stems`."""
    if not side.relative:
        return boxes
    if not (known := are_known(sizes)[boxes.images]).all():
        row = int(known.argmin())
        raise ValueError(
            f"{side.locate(row)}: the coordinates are relative, and the size of the image "
            f"{stems[boxes.images[row]]!r} is unknown. {ASK_FOR_SIZES}"
        )
    return replace(boxes, xywh=boxes.xywh * np.tile(sizes, 2)[boxes.images])


def own_pixels(side: Side[SomeBoxes], image_sizes: ImageSizes) -> SomeBoxes:
    """The boxes in pixels, where there is no other side to know the sizes."""
    stems = side.images.titles
    sizes = complete(side.sizes, stems, image_sizes) if side.relative else side.sizes
    return in_pixels(side, side.boxes, sizes, stems)
