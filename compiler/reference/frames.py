"""The picture that an input tensor holds, by the spec's `input` and the standards alone."""

import numpy as np

from detc.compiler.reference.rows import Array
from detc.compiler.spec.schema import Input
from detc.runtime.pictures.loading import Pixels

# How much of red, green and blue is in luma, from ITU-R BT.601 and BT.709.
_LUMA = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}
# OpenCV's three decimals for limited BT.601. The columns are Y, U and V.
_AS_OPENCV = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
_FRACTION_BITS = 20


def picture_in(tensor: Array, given: Input) -> Pixels:
    """One picture's part of `images` as RGB [H,W,C]: bytes, or floats with white at 1."""
    if given.format == "rgba":
        return tensor[..., :3]
    if given.format == "bgra":
        return tensor[..., 2::-1]
    if given.format != "pixels":
        return _from_yuv(_at_each_pixel(tensor, given.format), given)
    pixels = np.moveaxis(tensor, 0, 2) if given.layout == "nchw" else tensor
    if given.color == "bgr":
        pixels = np.concatenate([pixels[..., 2::-1], pixels[..., 3:]], axis=2)
    return pixels / np.float32(255) if given.dtype == "float32" and given.range == 255 else pixels


def _at_each_pixel(frame: Array, name: str) -> Array:
    """[H,W,3] of Y, U and V. Pixels that share their chroma each get a copy."""
    if name in ("yuyv", "uyvy"):
        luma, chroma = np.moveaxis(frame if name == "yuyv" else frame[..., ::-1], 2, 0)
        pairs = chroma.reshape(len(frame), -1, 2)
    else:
        luma, chroma = np.split(frame, [len(frame) // 3 * 2])
        if name == "i420":
            pairs = np.moveaxis(chroma.reshape(2, len(chroma), -1), 0, 2)
        else:
            pairs = chroma.reshape(len(chroma), -1, 2)[..., :: 1 if name == "nv12" else -1]
        pairs = pairs.repeat(2, axis=0)
    return np.dstack([luma, pairs.repeat(2, axis=1)])


def _from_yuv(yuv: Array, given: Input) -> Pixels:
    """In OpenCV's fixed point, which takes a luma below black for black."""
    black = 16 if given.levels == "limited" else 0
    centred = np.maximum(yuv.astype(np.int32), [black, 0, 0]) - [black, 128, 128]
    whole = np.rint(_to_rgb(given) * 2**_FRACTION_BITS).astype(np.int64)
    rgb = (centred @ whole.T + 2 ** (_FRACTION_BITS - 1)) >> _FRACTION_BITS
    return np.asarray(rgb.clip(0, 255), np.uint8)


def _to_rgb(given: Input) -> Array:
    """The inverse of the standard's own matrix, which goes from RGB to YUV."""
    if (given.matrix, given.levels) == ("bt601", "limited"):
        return _AS_OPENCV
    luma = np.array(_LUMA[given.matrix])
    less_luma = np.eye(3) - luma
    u, v = (less_luma[colour] / (2 * less_luma[colour, colour]) for colour in (2, 0))
    steps = np.array([219, 224, 224] if given.levels == "limited" else [255] * 3) / 255
    return np.linalg.inv(np.stack([luma, u, v]) * steps[:, None])
