import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from boxops_numpy.files import images
from boxops_numpy.plots.photos import backdrop


def png_header(file, width, height):
    """A PNG file that has a size and no pixels."""
    chunks = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return file


@pytest.mark.filterwarnings("error")
def test_a_huge_image_gives_its_size_and_pillow_keeps_its_limit(tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    assert images.size_of(png_header(tmp_path / "a.png", 20_000, 20_000)) == (20_000, 20_000)
    with pytest.raises(ValueError, match="over the limit"):
        backdrop(png_header(tmp_path / "b.png", 50_000, 50_000))
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"}), ("a.png", {}), ("a.jpg", {})],
)
def test_the_orientation_is_applied_once(tmp_path, name, options, orientation):
    photo = Image.new("L", (32, 16))
    photo.paste(255, (0, 0, 8, 8))
    photo.getexif()[images.ORIENTATION] = orientation
    photo.save(tmp_path / name, exif=photo.getexif(), **options)
    upright = ImageOps.exif_transpose(photo)
    pixels, *size = backdrop(tmp_path / name)
    assert images.size_of(tmp_path / name) == tuple(size) == upright.size
    assert np.array_equal(pixels[..., 0] > 128, np.asarray(upright) > 128)


@pytest.mark.parametrize("name", ["a.png", "a.tif", None])
@pytest.mark.parametrize("brightest", [4095, 65535])
def test_a_16_bit_photo_shows_all_its_greys(tmp_path, name, brightest):
    ramp = np.tile(np.linspace(300, brightest, 100).astype(np.uint16), (4, 1))
    if name:
        Image.fromarray(ramp).save(tmp_path / name)
    shown = backdrop(tmp_path / name if name else ramp).pixels[0, :, 0]
    assert np.allclose(shown, np.linspace(0, 255, 100), atol=5)


def test_a_large_photo_is_shrunk_and_keeps_its_size(tmp_path):
    Image.new("1", (6000, 300)).save(tmp_path / "a.png")
    for photo in (tmp_path / "a.png", np.zeros((300, 6000), np.uint8)):
        pixels, *size = backdrop(photo)
        assert (pixels.shape, size) == ((100, 2000, 3), [6000, 300])
