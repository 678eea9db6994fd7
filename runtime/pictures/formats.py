"""The frames that decoders give, to and from RGB pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detc.runtime.errors import DetcError
from detc.runtime.model.metadata import InputFormat

Bytes = NDArray[Any]
Planes = tuple[Bytes, Bytes, Bytes]
"""Y, U and V. The last two have half the width, and in 4:2:0 half the height."""

ONE = 1 << 20
_SHARES_OF_RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}
_WITH_ALPHA, _PACKED = ("rgba", "bgra"), ("yuyv", "uyvy")


@dataclass(frozen=True)
class Coefficients:
    """Times 2^20. Those of `u` and `v` are for red, green and blue."""

    black: int
    luma: int
    u: tuple[int, ...]
    v: tuple[int, ...]


# It rounds BT.601's to three decimals first.
_OPENCVS = Coefficients(16, 1220542, (0, -409993, 2116026), (1673527, -852492, 0))


def coefficients(form: InputFormat) -> Coefficients:
    if (form.matrix, form.levels) == ("bt601", "limited"):
        return _OPENCVS
    red, blue = _SHARES_OF_RED_AND_BLUE[form.matrix]
    green, is_limited = 1 - red - blue, form.levels == "limited"
    luma, chroma = (255 / 219, 255 / 224) if is_limited else (1, 1)
    u = np.array([0, -blue / green, 1]) * 2 * (1 - blue) * chroma
    v = np.array([1, -red / green, 0]) * 2 * (1 - red) * chroma
    whole = (tuple(round(share * ONE) for share in shares) for shares in (u, v))
    return Coefficients(16 * is_limited, round(luma * ONE), *whole)


def is_frame(picture: object, form: InputFormat) -> bool:
    """Whether it is an array in the model's own format, and no ordinary picture."""
    if form.format == "pixels" or not isinstance(picture, np.ndarray):
        return False
    return picture.ndim == len(form.shape) - 1 and picture.shape[2:] == form.shape[3:]


def size_of_frame(frame: Bytes, form: InputFormat) -> tuple[int, int]:
    rows, width = frame.shape[:2]
    is_whole = form.format in _WITH_ALPHA or (width % 2 == 0 and (frame.ndim == 3 or rows % 3 == 0))
    if frame.dtype != np.uint8 or not is_whole or not frame.size:
        raise DetcError(f"{frame.dtype} {list(frame.shape)} is no frame in {form.format}")
    return (rows * 2 // 3 if frame.ndim == 2 else rows), width


def decoded(frame: Bytes, form: InputFormat) -> Bytes:
    """The RGB picture that the model makes of it."""
    if form.format in _WITH_ALPHA:
        return frame[..., [form.format.index(name) for name in "rgb"]]
    (luma, *chroma), given = _planes(frame, form), coefficients(form)
    u, v = (_enlarged(plane, luma.shape)[..., None].astype(np.int32) - 128 for plane in chroma)
    light = (luma[..., None].astype(np.int32) - given.black).clip(min=0) * given.luma
    total = light + u * np.array(given.u, np.int32) + v * np.array(given.v, np.int32)
    return np.asarray(((total + ONE // 2) >> 20).clip(0, 255), np.uint8)


def encoded(rgb: Bytes, form: InputFormat) -> Bytes:
    """A side that must be even gets its last line twice."""
    if form.format in _WITH_ALPHA:
        opaque = np.pad(rgb, [(0, 0), (0, 0), (0, 1)], constant_values=255)
        return opaque[..., ["rgba".index(name) for name in form.format]]
    given, lines = coefficients(form), 1 if form.format in _PACKED else 2
    rgb = np.pad(rgb, [(0, len(rgb) % lines), (0, rgb.shape[1] % 2), (0, 0)], "edge")
    inverse = np.linalg.inv(np.array([[given.luma] * 3, given.u, given.v]) / ONE)
    yuv = rgb.astype(np.float32) @ inverse.astype(np.float32) + np.array(
        [given.black, 128, 128], np.float32
    )
    chroma = yuv[..., 1:].reshape(len(rgb) // lines, lines, -1, 2, 2).mean(axis=(1, 3))
    luma, u, v = (
        np.rint(plane).clip(0, 255).astype(np.uint8)
        for plane in (yuv[..., 0], chroma[..., 0], chroma[..., 1])
    )
    return _joined((luma, u, v), form)


def rearranged(frame: Bytes, its_format: str, form: InputFormat) -> Bytes:
    """From another order of the same samples."""
    if its_format == form.format:
        return frame
    return _joined(_planes(frame, form.model_copy(update={"format": its_format})), form)


def filled_up(frame: Bytes, form: InputFormat) -> Bytes:
    """To the model's size, with the picture at the top left of each plane."""
    if frame.shape == form.shape[1:]:
        return frame
    if frame.ndim == 3:
        return _padded(frame, (form.height, form.width))
    (luma, u, v), half = _planes(frame, form), (form.height // 2, form.width // 2)
    return _joined(
        (_padded(luma, (form.height, form.width)), _padded(u, half), _padded(v, half)), form
    )


def _padded(plane: Bytes, size: tuple[int, int]) -> Bytes:
    margins = [(0, wanted - side) for wanted, side in zip(size, plane.shape, strict=False)]
    return np.pad(plane, margins + [(0, 0)] * (plane.ndim - 2))


def _enlarged(chroma: Bytes, size: tuple[int, ...]) -> Bytes:
    return chroma.repeat(size[0] // len(chroma), axis=0).repeat(2, axis=1)


def _planes(frame: Bytes, form: InputFormat) -> Planes:
    if form.format in _PACKED:
        lines, first = frame.reshape(len(frame), -1), form.format.index
        return lines[:, first("y") :: 2], lines[:, first("u") :: 4], lines[:, first("v") :: 4]
    height = len(frame) * 2 // 3
    luma, chroma = frame[:height], frame[height:]
    if form.format == "i420":
        u, v = chroma.reshape(2, height // 2, -1)
        return luma, u, v
    even, odd = chroma[:, ::2], chroma[:, 1::2]
    return (luma, even, odd) if form.format == "nv12" else (luma, odd, even)


def _joined(planes: Planes, form: InputFormat) -> Bytes:
    height, width = planes[0].shape
    shape = (height, width, 2) if form.format in _PACKED else (height * 3 // 2, width)
    frame = np.empty(shape, np.uint8)
    for place, plane in zip(_planes(frame, form), planes, strict=True):
        place[:] = plane
    return frame
