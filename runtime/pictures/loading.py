"""Pictures as people have them, to [H,W,C] arrays in RGB order."""

import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from detc.runtime.errors import DetcError, DetcWarning, UnreadablePicture, first_line
from detc.runtime.pictures import decoding
from detc.runtime.system.files import PathLike

Pixels = NDArray[Any]
"""[H,W,C]: uint8 with white at 255, or float32 with white at 1."""


@runtime_checkable
class TorchTensor(Protocol):
    """[C,H,W]. It is known by its methods, so that torch is never imported."""

    @property
    def ndim(self) -> int: ...

    def detach(self) -> Any: ...

    def is_floating_point(self) -> bool: ...


Picture = PathLike | bytes | Image.Image | NDArray[Any] | TorchTensor
Warn = Callable[[str], object]

_SENSOR_BITS = (8, 10, 12, 14)


def _warn(text: str) -> None:
    warnings.warn(text, DetcWarning, stacklevel=2)


def load_picture(
    picture: Picture, channels: int, warn: Warn = _warn, page: int | None = None
) -> Pixels:
    """Without a `page`, a file that has several gives its first, and a warning."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture, channels, warn)
    if isinstance(picture, TorchTensor):
        return _from_array(_channels_last(picture, channels), channels, warn)
    if isinstance(picture, Image.Image):
        return _from_array(decoding.to_array(picture, channels), channels, warn)
    if not isinstance(picture, str | os.PathLike | bytes | bytearray):
        forms = "a path, a PIL image or a NumPy array, a torch tensor or a file's bytes"
        raise DetcError(f"a picture is {forms}, not a {type(picture).__name__}")
    try:
        with _opened(picture) as file:
            return _from_array(_from_file(file, channels, warn, page), channels, warn)
    except Exception as error:  # decoders raise all sorts
        name = "these bytes" if isinstance(picture, bytes | bytearray) else picture
        raise UnreadablePicture(name, first_line(error)) from None  # which may quote a URL


def size_of(path: Path) -> tuple[int, int]:
    """Its height and width when upright."""
    try:
        if path.suffix.lower() == ".npy":
            height, width, *_ = np.load(path, mmap_mode="r").shape
            return height, width
        with path.open("rb") as file:
            image = decoding.open_image(file)
            if image.format == "JPEG":
                image.draft("L", image.size)  # far less to decode
            upright = ImageOps.exif_transpose(image) or image
            return upright.height, upright.width
    except Exception as error:
        raise UnreadablePicture(path, first_line(error)) from error


def is_deep(path: Path) -> bool:
    """Whether its pixels have more than 8 bits."""
    with path.open("rb") as file:
        return bool(_from_file(file, 1, lambda _: None, 0).dtype != np.uint8)


def count_pages(path: Path, channels: int) -> int:
    """1 for a file that cannot be read, which loading will then report."""
    try:
        with path.open("rb") as file:
            pages = decoding.pages_of(image := decoding.open_image(file))
            return 1 if decoding.are_bands(image, pages, channels) else len(pages)
    except Exception:
        return 1


def _opened(picture: PathLike | bytes | bytearray) -> IO[bytes]:
    return (
        io.BytesIO(picture) if isinstance(picture, bytes | bytearray) else Path(picture).open("rb")
    )


def _from_file(file: IO[bytes], channels: int, warn: Warn, page: int | None) -> NDArray[Any]:
    is_array = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
    file.seek(0)
    if is_array:
        return np.lib.format.read_array(file, allow_pickle=False)
    image = decoding.open_image(file)
    pages = decoding.pages_of(image)
    if decoding.are_bands(image, pages, channels):
        return np.dstack([decoding.read_page(file, band, 1) for band in pages])
    if page is None and len(pages) > 1:
        warn(f"the file has {len(pages)} pages, and only the first is read")
    return decoding.read_page(file, pages[page or 0], channels)


def _warn_if_dark(highest: int, warn: Warn) -> None:
    if highest and (bits := next((n for n in _SENSOR_BITS if highest < 1 << n), None)):
        warn(
            f"this 16-bit picture is nearly black. If it holds {bits}-bit data, multiply it by "
            f"{1 << (16 - bits)}, since white is 65535"
        )


def _channels_last(tensor: TorchTensor, channels: int) -> NDArray[Any]:
    on_the_cpu = tensor.detach().cpu()
    planes: NDArray[Any] = (
        on_the_cpu.float() if tensor.is_floating_point() else on_the_cpu
    ).numpy()
    if planes.ndim != 3 or len(planes) != channels:
        raise DetcError(f"a tensor is [{channels}, height, width], not {list(planes.shape)}")
    return planes.transpose(1, 2, 0)


def _from_array(array: NDArray[Any], channels: int, warn: Warn) -> Pixels:
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or pixels.shape[2] != channels or not pixels.size:
        shape = list(array.shape)
        raise DetcError(f"the model wants [height, width, {channels}] pictures, not {shape}")
    if pixels.dtype == np.uint8:
        return pixels
    highest = pixels[..., :3].max() if pixels.dtype.kind in "uf" else 0
    if pixels.dtype == np.uint16:
        _warn_if_dark(highest, warn)
        return pixels.astype(np.float32) / 65535
    if pixels.dtype.kind != "f":
        raise DetcError(f"a picture is uint8, uint16, or float with white at 1, not {pixels.dtype}")
    if 1 < highest <= 255 and pixels.min() >= 0 and (pixels == np.rint(pixels)).all():
        raise DetcError("a float picture has white at 1: divide this by 255, or make it uint8")
    if highest > 2:  # resampling overshoots a little
        warn("this float picture goes far past white, which is 1. If its white is 255, divide it")
    return pixels.astype(np.float32, copy=False)


def resize_planes(pixels: Pixels, height: int, width: int) -> Pixels:
    """Bilinear and antialiased, for any number of channels."""
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in pixels.transpose(2, 0, 1))
    resized = [np.asarray(p.resize((width, height), Image.Resampling.BILINEAR)) for p in planes]
    return np.stack(resized, axis=2)


def with_red_and_blue_swapped(pixels: Pixels) -> Pixels:
    """Three channels give a view, so a BGR frame reaches a BGR model with no copy."""
    channels = pixels.shape[2]
    return pixels[..., ::-1] if channels == 3 else pixels[..., [2, 1, 0, *range(3, channels)]]
