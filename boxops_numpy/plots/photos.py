"""A photo of any size and depth, as a small array of bytes to show."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from boxops_numpy.files import images

MAX_PIXELS = 10**9  # of a photo that is decoded
_LONGEST_SIDE = 2000  # that is kept: a figure shows less
_STRETCH = (0.5, 99.5)  # the percentiles of a deep photo that become black and white
_DEEP_MODES = ("I", "F")  # and I;16 in each byte order


class Backdrop(NamedTuple):
    pixels: np.ndarray
    width: int  # of the photo itself
    height: int


def backdrop(photo: Any) -> Backdrop:
    """`photo` is a path, a PIL image, or an array with any channels last."""
    if isinstance(photo, str | Path):
        return _from_file(photo)
    if isinstance(photo, Image.Image):
        return Backdrop(_as_bytes(_pixels(_shrunk(photo))), *photo.size)
    pixels = np.asarray(photo)
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"photo must have shape [H, W] or [H, W, 3], got {list(pixels.shape)}")
    step = -(-max(pixels.shape[:2]) // _LONGEST_SIDE)
    return Backdrop(_as_bytes(pixels[::step, ::step]), pixels.shape[1], pixels.shape[0])


def _from_file(file: str | Path) -> Backdrop:
    with images.open_photo(file) as photo:
        width, height = images.upright_size(photo)
        if width * height > MAX_PIXELS:
            raise ValueError(
                f"{file}: {width} x {height} is over the limit of {MAX_PIXELS:,} pixels"
            )
        # Of 16-bit colour Pillow keeps the upper byte, which 12-bit data leave nearly black.
        was_deep = any(";16" in str(tile[3]) for tile in getattr(photo, "tile", ()))
        orientation = images.orientation(photo)
        if photo.format == "TIFF":  # Pillow would turn it as it decodes, in a second whole copy
            photo.getexif()[images.ORIENTATION] = 1
        photo.draft(None, (_LONGEST_SIDE // 2,) * 2)
        small = _shrunk(photo)
    small.getexif()[images.ORIENTATION] = orientation
    return Backdrop(_as_bytes(_pixels(ImageOps.exif_transpose(small)), was_deep), width, height)


def _shrunk(photo: Image.Image) -> Image.Image:
    photo.load()
    stored = photo.im.size  # a TIFF's own `size` is as it would be once turned
    scale = min(_LONGEST_SIDE / max(stored), 1)
    width, height = (max(round(side * scale), 1) for side in stored)
    return photo.resize((width, height), Image.Resampling.NEAREST, (0, 0, stored[0], stored[1]))


def _pixels(photo: Image.Image) -> np.ndarray:
    return np.asarray(photo if photo.mode.startswith(_DEEP_MODES) else photo.convert("RGB"))


def _as_bytes(pixels: np.ndarray, stretch: bool = False) -> np.ndarray:
    if pixels.dtype != np.uint8 or stretch:
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        low, high = np.percentile(values[::2, ::2], _STRETCH)
        if pixels.dtype.kind in "bf" and 0 <= values.min() <= values.max() <= 1:
            low, high = 0, 1
        elif low == high:
            low, high = min(values.min(), 0), max(values.max(), 1)
        pixels = ((values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
    pixels = np.atleast_3d(pixels)
    return pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels
