"""A picture file's bytes to an array, exactly as its author meant them."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from detc.runtime.errors import DetcError

MAX_PIXELS = 150_000_000

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_TAGS = ExifTags.Base
_WHITE_IS_ZERO, _IN_PLANES, _PLAIN_ALPHA = 0, 2, (2,)
_DEEP_COLOUR = re.compile(r"\W*RGB[AX]?;16[BLN]")
_LUMA = np.array([0.299, 0.587, 0.114])
_REDUCED, _MASK = 1, 4
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_AS_BANDS = "give a TIFF with a page for each band, an array or a .npy file"
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")


def open_image(file: IO[bytes]) -> Image.Image:
    """Never by its name: Pillow would map a raw TIFF into memory, and scramble a rotated one."""
    try:
        return Image.open(file)
    except Image.DecompressionBombError:
        raise DetcError(f"it has over {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        file.seek(0)
        raise DetcError(_why_not(file.read(12))) from None


def _why_not(head: bytes) -> str:
    if head[4:8] == b"ftyp" and head[8:] in _HEIC_BRANDS:
        return "it is HEIC, which Pillow cannot decode: convert it to JPEG or PNG"
    if head[4:8] == b"ftyp":
        return "it is a video, or an AVIF that this Pillow cannot decode"
    if head.startswith(_TIFF):
        return (
            "it is a TIFF that Pillow cannot decode, such as one with several bands of floats: "
            "save it with 8 or 16 bits, or as a .npy array"
        )
    return "it is not a picture"


def pages_of(image: Image.Image) -> Sequence[int]:
    """The frames that are pictures of their own, and no preview, overview or mask of another."""
    if image.format in ("MPO", "PSD"):
        return [image.tell()]
    frames = range(getattr(image, "n_frames", 1))
    if not isinstance(image, TiffImageFile):
        return frames
    pages = []
    for frame in frames:
        with suppress(SyntaxError):  # how Pillow refuses a mask's format
            image.seek(frame)
        if not image.tag_v2.get(_TAGS.NewSubfileType, 0) & (_REDUCED | _MASK):
            pages.append(frame)
    return pages or [0]


def are_bands(image: Image.Image, pages: Sequence[int], channels: int) -> bool:
    """Ultralytics keeps a multispectral picture as a TIFF with a page for each band."""
    has_one_each = len(pages) == channels and len(image.getbands()) == 1
    return isinstance(image, TiffImageFile) and has_one_each and channels not in (1, 3)


def read_page(file: IO[bytes], page: int, channels: int) -> NDArray[Any]:
    """Pillow keeps the upper byte of 16-bit colour, so a second pass asks it for the lower."""
    image = _at(file, page)
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(_TAGS.BitsPerSample, ())
    if tags.get(_TAGS.PlanarConfiguration) == _IN_PLANES and 16 in bits[1:]:
        raise DetcError(
            "Pillow misreads 16-bit colour that is stored in planes: save it interleaved"
        )
    layouts = {str(tile[3]) for tile in getattr(image, "tile", ())}
    if image.mode not in ("RGB", "RGBA") or not any(map(_DEEP_COLOUR.match, layouts)):
        return to_array(image, channels)
    upper, image = to_array(image, max(channels, 3)), _at(file, page)
    image.tile = [_with_bytes_swapped(tile) for tile in image.tile]  # type: ignore[attr-defined]
    deep = upper.astype(np.uint16) << 8 | to_array(image, max(channels, 3))
    return np.asarray(deep if channels > 1 else np.rint(deep @ _LUMA), np.uint16)


def _at(file: IO[bytes], page: int) -> Image.Image:
    file.seek(0)
    (image := open_image(file)).seek(page)
    return image


def _with_bytes_swapped(tile: Any) -> Any:
    layout, *rest = (tile.args,) if isinstance(tile.args, str) else tile.args
    is_big_endian = layout.endswith("B") or (layout.endswith("N") and sys.byteorder == "big")
    swapped = layout[:-1] + ("L" if is_big_endian else "B")
    return tile._replace(args=(swapped, *rest) if rest else swapped)


def to_array(image: Image.Image, channels: int) -> NDArray[Any]:
    """Upright, and [H,W,C]. It is uint8, uint16 that may use all its bits, or float32."""
    if image.width * image.height > MAX_PIXELS:
        raise DetcError(f"it has over {MAX_PIXELS:,} pixels")
    if channels not in _MODES:
        raise DetcError(f"the model wants {channels} channels: {_AS_BANDS}")
    tags = dict(getattr(image, "tag_v2", {}))
    if channels == 4 and tuple(tags.get(_TAGS.ExtraSamples, _PLAIN_ALPHA)) != _PLAIN_ALPHA:
        raise DetcError(f"Pillow reads a fourth band only if it is marked as alpha: {_AS_BANDS}")
    # Older Pillows open a 16-bit PNG as 32-bit integers, as all do a PGM.
    is_deep = image.mode.startswith("I;16") or (
        image.mode == "I" and image.format in ("PNG", "PPM")
    )
    if image.getexif().get(_TAGS.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image) or image
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these at 255
        grey = _deep_grey(np.asarray(image), tags) if is_deep else _float_grey(np.asarray(image))
        white = np.full_like(grey, 65535 if grey.dtype == np.uint16 else 1)
        if tags.get(_TAGS.PhotometricInterpretation) == _WHITE_IS_ZERO:
            grey = white - grey
        return np.stack([grey, grey, grey, white][:channels], axis=2)
    if image.mode == "P":
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == _MODES[channels] else image.convert(_MODES[channels]))


def _deep_grey(values: NDArray[Any], tags: dict[int, Any]) -> NDArray[Any]:
    (bits,) = tags.get(_TAGS.BitsPerSample, (16,))
    if bits >= 16:
        return values.astype(np.uint16)
    return np.asarray(values / (2**bits - 1), np.float32)


def _float_grey(values: NDArray[Any]) -> NDArray[Any]:
    if values.min() < 0 or values.max() > 1:
        raise DetcError("its 32-bit values have no known white: scale them, and give an array")
    return values.astype(np.float32)
