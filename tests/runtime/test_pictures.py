import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from detc.runtime import DetcError
from detc.runtime.pictures import find_pictures, load_picture
from support.pictures import picture

PIXELS = picture(0)
RGB = Image.fromarray(PIXELS)
GREY, PALETTE = RGB.convert("L"), RGB.quantize(64)


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    RGB.rotate(90, expand=True).save(path, exif=exif, quality=100, subsampling=0)


def deep(path):
    Image.fromarray(np.array(GREY).astype(np.uint16) * 257).save(path)


FORMS = {
    "a.png": (RGB.save, RGB),
    "A B é.BMP": (RGB.save, RGB),
    "a.TIFF": (RGB.save, RGB),
    "a.webp": (lambda path: RGB.save(path, lossless=True), RGB),
    "really a png.jpg": (lambda path: RGB.save(path, "PNG"), RGB),
    "rotated.jpeg": (rotated, RGB),
    "rotated.png": (rotated, RGB),
    "grey.png": (GREY.save, GREY),
    "palette.png": (PALETTE.save, PALETTE),
    "alpha.png": (RGB.convert("RGBA").save, RGB),
    "cmyk.jpg": (lambda path: RGB.convert("CMYK").save(path, quality=100), RGB),
    "cmyk.tif": (RGB.convert("CMYK").save, RGB),
    "16 bits.png": (deep, GREY),
    "16 bits.tif": (deep, GREY),
    "a.npy": (lambda path: np.save(path, PIXELS), RGB),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_picture_as_people_have_it(name, tmp_path):
    save, clean = FORMS[name]
    save(tmp_path / name)
    (path,) = find_pictures([tmp_path])
    pixels = load_picture(path, 3)
    pixels = pixels * (1.0 if pixels.dtype == np.uint8 else 255)
    lossy = path.read_bytes().startswith(b"\xff\xd8")
    np.testing.assert_allclose(pixels, np.array(clean.convert("RGB")), atol=4 if lossy else 1e-3)


def claiming(side):
    """A PNG whose header alone is large."""

    def save(path):
        RGB.save(path)
        data = bytearray(path.read_bytes())
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        path.write_bytes(data)

    return save


def cut_short(path):
    RGB.save(path)
    path.write_bytes(path.read_bytes()[:2000])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("save", "words"),
    [
        (claiming(13_000), "over 150,000,000 pixels"),
        (claiming(100_000), "over 150,000,000 pixels"),
        (lambda path: GREY.convert("I").save(path, "TIFF"), "no known white"),
        (cut_short, "truncated"),
        (lambda path: path.write_bytes(b""), "not a picture"),
        (lambda path: path.mkdir(), "is a directory"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(save, words, tmp_path):
    save(path := tmp_path / "a.png")
    with pytest.raises(DetcError, match=f"cannot read {path}: .*{words}"):
        load_picture(path, 3)


def test_a_damaged_array_file(tmp_path):
    np.savez(tmp_path / "a.npz", PIXELS)
    with pytest.raises(DetcError, match="cannot read"):
        load_picture((tmp_path / "a.npz").rename(tmp_path / "a.npy"), 3)
