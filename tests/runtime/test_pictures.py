import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from detc.runtime import DetcError, DetcWarning
from detc.runtime.pictures.loading import count_pages, load_picture, size_of
from detc.runtime.system.listing import find_pictures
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


def deep_pgm(path):
    path.write_bytes(b"P5 100 75 65535\n" + (np.array(GREY, np.uint16) * 257).tobytes())


def raw_tiff(image, orientation):
    """Stored so that the tag's turn or flip brings it upright."""
    undo = {5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}[orientation]
    return lambda path: image.transpose(Image.Transpose[undo]).save(
        path, tiffinfo={274: orientation}
    )


def grey_tiff(data, bits, photometric=1):
    tags = {256: 100, 257: 75, 258: bits, 259: 1, 262: photometric, 273: 8, 278: 75, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    table = struct.pack("<H", len(tags)) + entries + bytes(4)
    return lambda path: path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + table)


def twelve_bits():
    first, second = np.rint(np.array(GREY).reshape(-1, 2).T * (4095 / 255)).astype(int)
    packed = np.stack([first >> 4, first << 4 | second >> 8, second], axis=1) & 0xFF
    return packed.astype(np.uint8).tobytes()


MODES = [GREY, PALETTE, RGB.convert("RGBA"), RGB.convert("CMYK")]
FORMS = {
    **{f"{i.mode} {n}.tif": (raw_tiff(i, n), i) for i in MODES for n in (5, 6, 7, 8)},
    "white is zero.tif": (grey_tiff((~(np.array(GREY, "<u2") * 257)).tobytes(), 16, 0), GREY),
    "12 bits.tif": (grey_tiff(twelve_bits(), 12), GREY),
    "16 bits.pgm": (deep_pgm, GREY),
    "floats.tif": (Image.fromarray(np.float32(GREY) / 255).save, GREY),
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
    within = 4 if lossy else 255 / 4095 / 2 if name == "12 bits.tif" else 1e-3
    np.testing.assert_allclose(pixels, np.array(clean.convert("RGB")), atol=within)
    assert size_of(path) == (75, 100)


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
        (lambda path: path.write_bytes(b"\0\0\0\x18ftypheic" + bytes(99)), "it is HEIC"),
        (lambda path: cv2.imencode(".tif", np.float32(PIXELS))[1].tofile(path), "bands of floats"),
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


@pytest.mark.parametrize(
    ("pixels", "words"),
    [
        (PIXELS.astype(np.uint16) * 16, "12-bit data, multiply it by 16"),
        (PIXELS * np.float32(0.99), "If its white is 255"),
    ],
)
def test_values_that_are_probably_on_another_scale_are_warned_of(pixels, words):
    with pytest.warns(DetcWarning, match=words):
        load_picture(pixels, 3)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_12_bits_of_colour_in_a_16_bit_file_are_named(name, tmp_path):
    cv2.imwrite(tmp_path / name, PIXELS.astype(np.uint16) * 16)
    with pytest.warns(DetcWarning, match="12-bit data"):
        load_picture(tmp_path / name, 3)


def test_a_tiffs_overview_is_no_page(tmp_path):
    with TiffImagePlugin.AppendingTiffWriter(path := tmp_path / "a.tif", new=True) as file:
        for image, kind in ((RGB, 0), (RGB.reduce(2), 1), (GREY, 0)):
            image.save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    assert count_pages(path, 1) == 2
    assert np.array_equal(load_picture(path, 1, page=1)[..., 0], GREY)
