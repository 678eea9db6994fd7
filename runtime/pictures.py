"""Pictures as people have them, to [H,W,C] arrays in RGB order."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from detc.runtime.errors import DetcError, UnreadablePicture, first_line
from detc.runtime.files import PathLike

Pixels = NDArray[Any]
"""[H,W,C]: uint8 with white at 255, or float32 with white at 1."""

Picture = PathLike | Image.Image | NDArray[Any]

MAX_PIXELS = 150_000_000
SUFFIXES = {".bmp", ".jpeg", ".jpg", ".npy", ".png", ".tif", ".tiff", ".webp"}

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def find_pictures(paths: Iterable[PathLike]) -> Iterator[Path]:
    """Files as they are, and each folder's own pictures in the order of their names."""
    for path in map(Path, paths):
        if not path.exists():
            raise DetcError(f"there is no file or folder {path}")
        if not path.is_dir():
            yield path
            continue
        found = [p for p in path.iterdir() if p.suffix.lower() in SUFFIXES and p.name[0] != "."]
        if not found:
            raise DetcError(
                f"{path} holds no pictures: detc looks for {' '.join(sorted(SUFFIXES))}"
            )
        yield from sorted(found)


def load_picture(picture: Picture, channels: int) -> Pixels:
    if isinstance(picture, np.ndarray):
        return _from_array(picture, channels)
    if isinstance(picture, Image.Image):
        return _from_image(picture, channels)
    if not isinstance(picture, str | os.PathLike):
        kind = type(picture).__name__
        raise DetcError(f"a picture is a path, a PIL image or a NumPy array, not a {kind}")
    try:
        return _from_file(Path(picture), channels)
    except UnidentifiedImageError:
        raise UnreadablePicture(picture, "it is not a picture") from None
    except Image.DecompressionBombError:
        raise UnreadablePicture(picture, f"it has over {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # decoders raise all sorts
        raise UnreadablePicture(picture, first_line(error)) from error


def _from_file(path: Path, channels: int) -> Pixels:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            return _from_array(np.lib.format.read_array(file, allow_pickle=False), channels)
    with Image.open(path) as image:
        return _from_image(image, channels)


def _from_image(image: Image.Image, channels: int) -> Pixels:
    if image.width * image.height > MAX_PIXELS:
        raise DetcError(f"it has over {MAX_PIXELS:,} pixels")
    if channels not in _MODES:
        raise DetcError(f"the model wants {channels} channels: give an array or a .npy file")
    # Older Pillows open a 16-bit PNG as 32-bit integers.
    deep = image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PNG")
    image = ImageOps.exif_transpose(image) or image
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow's own conversion would clip these at 255.
        grey = np.asarray(image, np.float32) / (65535 if deep else 1)
        if grey.min() < 0 or grey.max() > 1:
            raise DetcError("its 32-bit values have no known white: scale them, and give an array")
        red_green_blue_alpha = [grey, grey, grey, np.ones_like(grey)]
        return np.stack(red_green_blue_alpha[:channels], axis=2)
    if image.mode == "P":
        image = image.convert("RGBA")
    return _from_array(np.asarray(image.convert(_MODES[channels])), channels)


def _from_array(array: NDArray[Any], channels: int) -> Pixels:
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or pixels.shape[2] != channels or not pixels.size:
        shape = list(array.shape)
        raise DetcError(f"the model wants [height, width, {channels}] pictures, not {shape}")
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        return pixels.astype(np.float32) / 65535
    if pixels.dtype.kind != "f":
        raise DetcError(f"a picture is uint8, uint16, or float with white at 1, not {pixels.dtype}")
    if 1 < pixels.max() <= 255 and pixels.min() >= 0 and (pixels == np.rint(pixels)).all():
        raise DetcError("a float picture has white at 1: divide this by 255, or make it uint8")
    return pixels.astype(np.float32)


def resize_planes(pixels: Pixels, height: int, width: int) -> Pixels:
    """Bilinear and antialiased, for any number of channels."""
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in pixels.transpose(2, 0, 1))
    resized = [np.asarray(p.resize((width, height), Image.Resampling.BILINEAR)) for p in planes]
    return np.stack(resized, axis=2)
