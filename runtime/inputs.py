"""Fits pictures to a model's input, and packs them into its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from detc.runtime import contract
from detc.runtime.errors import DetcError
from detc.runtime.metadata import InputFormat
from detc.runtime.pictures import Pixels, resize_planes

Fit = Literal["letterbox", "stretch"]
Tensors = dict[str, NDArray[Any]]

# Close to the usual mean, so that a letterbox's bars look like torchvision's own padding.
_GREY = 114


@dataclass(frozen=True)
class Fitted:
    pixels: Pixels
    """Exactly what the model will see."""
    original: tuple[int, int]
    content: tuple[int, int]
    """The size that the picture now has, at the top left of `pixels`."""

    @property
    def resized(self) -> bool:
        return self.original != self.content

    @property
    def changed(self) -> bool:
        return self.resized or self.original != self.pixels.shape[:2]


def fit_picture(pixels: Pixels, form: InputFormat, fit: Fit | None) -> Fitted:
    height, width = pixels.shape[:2]
    pixels = _in_type(pixels, form)
    inside = height <= form.height and width <= form.width
    if (height, width) == (form.height, form.width) or (form.any_size and inside):
        return Fitted(pixels, (height, width), (height, width))
    if fit is None:
        wanted = f"{'at most ' * form.any_size}{form.height}x{form.width}"
        raise DetcError(
            f"the model takes pictures of {wanted} (height x width), and this is {height}x{width}: "
            'pass fit="letterbox" or fit="stretch"'
        )
    size = (form.height, form.width)
    if fit == "letterbox":
        scale = min(form.height / height, form.width / width)
        size = (max(1, round(height * scale)), max(1, round(width * scale)))
    pixels = resize_planes(pixels, *size)
    if not form.any_size:
        bars = [(0, form.height - size[0]), (0, form.width - size[1]), (0, 0)]
        grey = _GREY if pixels.dtype == np.uint8 else _GREY / 255
        pixels = np.pad(pixels, bars, constant_values=grey)
    return Fitted(pixels, (height, width), size)


def _in_type(pixels: Pixels, form: InputFormat) -> Pixels:
    if form.dtype == "float32" or pixels.dtype == np.uint8:
        return pixels
    if not (pixels.min() >= 0 and pixels.max() <= 1):
        raise DetcError("the model takes uint8, so a float picture must lie between 0 and 1")
    return np.asarray(np.rint(pixels * 255), np.uint8)


def pack(pictures: Sequence[Fitted], form: InputFormat) -> Tensors:
    """One batch. Rows that there is no picture for repeat the last."""
    rows = [_as_input(picture.pixels, form) for picture in pictures]
    rows += rows[-1:] * (form.batch - len(rows))
    images = np.stack(rows) if form.batch > 1 else rows[0][None]  # often with no copy at all
    images = images.transpose(0, 3, 1, 2) if form.layout == "nchw" else images
    feeds = {contract.IMAGES: np.ascontiguousarray(images)}
    if form.any_size:
        sizes = np.array([picture.pixels.shape[:2] for picture in pictures], np.int32)
        feeds[contract.IMAGE_SIZES] = np.pad(sizes, [(0, form.batch - len(sizes)), (0, 0)], "edge")
    return feeds


def _as_input(pixels: Pixels, form: InputFormat) -> Pixels:
    white = 255 if pixels.dtype == np.uint8 else 1
    if white != form.white:
        pixels = pixels.astype(np.float32) * form.white / white
    if form.color == "bgr":
        pixels = pixels[..., form.channel_order]
    below, right = form.height - pixels.shape[0], form.width - pixels.shape[1]
    if below or right:
        pixels = np.pad(pixels, [(0, below), (0, right), (0, 0)])
    return pixels.astype(form.dtype, copy=False)
