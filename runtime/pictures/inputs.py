"""Fits pictures to a model's input, and packs them into its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import numpy as np
from numpy.typing import NDArray

from detc.runtime.errors import DetcError
from detc.runtime.model import contract
from detc.runtime.model.controls import Controls, feeds_of
from detc.runtime.model.metadata import FixedFit, InputFormat, Metadata
from detc.runtime.pictures import formats
from detc.runtime.pictures.loading import Pixels, resize_planes, with_red_and_blue_swapped

Fit = Literal["auto", "letterbox", "stretch", "tile"]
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
    is_frame: bool = False
    """Whether `pixels` is a decoder's frame, in the model's own format."""
    closer: Pixels | None = None
    """The picture at the network's own scale, to be run in tiles, if `pixels` is much smaller."""

    @property
    def size(self) -> tuple[int, int]:
        return self.content if self.is_frame else (self.pixels.shape[0], self.pixels.shape[1])

    @property
    def resized(self) -> bool:
        return self.original != self.content

    @property
    def changed(self) -> bool:
        return self.resized or self.original != self.size


def checked_fit(fit: str) -> Fit:
    if fit not in get_args(Fit):
        raise DetcError(f'`fit` is "auto", "letterbox", "stretch" or "tile", not {fit!r}')
    return cast(Fit, fit)


def fit_for(model: Metadata, fit: Fit) -> FixedFit:
    if fit == "stretch" and model.gives(contract.ROTATED_BOXES):
        raise DetcError("a rotated box in a stretched picture is no rectangle: use `letterbox`")
    return fit if fit in ("letterbox", "stretch") else model.fit


def fit_picture(pixels: Pixels, input_format: InputFormat, fit: FixedFit | None) -> Fitted:
    if formats.is_frame(pixels, input_format):
        if input_format.takes(size := formats.size_of_frame(pixels, input_format)):
            return Fitted(pixels, size, size, is_frame=True)
        pixels = formats.decoded(pixels, input_format)
    height, width = pixels.shape[:2]
    pixels = _in_type(pixels, input_format)
    if input_format.takes((height, width)):
        return Fitted(pixels, (height, width), (height, width))
    if fit is None:
        largest = f"{input_format.height}x{input_format.width}"
        wanted = f"at most {largest}" if input_format.any_size else largest
        raise DetcError(
            f"the model takes pictures of {wanted} (height x width), and this is {height}x{width}: "
            'pass fit="letterbox" or fit="stretch", or fit="auto" for the way it was trained'
        )
    size = (input_format.height, input_format.width)
    if fit == "letterbox":
        scale = min(input_format.height / height, input_format.width / width)
        size = (max(1, round(height * scale)), max(1, round(width * scale)))
    return Fitted(padded(resize_planes(pixels, *size), input_format), (height, width), size)


def padded(pixels: Pixels, input_format: InputFormat) -> Pixels:
    """With grey below and to the right, unless the model takes any size."""
    below, right = input_format.height - pixels.shape[0], input_format.width - pixels.shape[1]
    if input_format.any_size or not (below or right):
        return pixels
    grey = _GREY if pixels.dtype == np.uint8 else _GREY / 255
    return np.pad(pixels, [(0, below), (0, right), (0, 0)], constant_values=grey)


def _in_type(pixels: Pixels, input_format: InputFormat) -> Pixels:
    if input_format.dtype == "float32" or pixels.dtype == np.uint8:
        return pixels
    if not (pixels.min() >= 0 and pixels.max() <= 1):
        raise DetcError("the model takes uint8, so a float picture must lie between 0 and 1")
    return np.asarray(np.rint(pixels * 255), np.uint8)


def pack(
    pictures: Sequence[Fitted], input_format: InputFormat, controls: Controls | None = None
) -> Tensors:
    """One batch. Rows that there is no picture for repeat the last."""
    rows = [_as_input(picture, input_format) for picture in pictures]
    rows += rows[-1:] * (input_format.batch - len(rows))
    images = (
        np.stack(rows) if input_format.batch > 1 else rows[0][None]
    )  # often with no copy at all
    images = images.transpose(0, 3, 1, 2) if input_format.layout == "nchw" else images
    feeds = {contract.IMAGES: np.ascontiguousarray(images)}
    if input_format.any_size:
        sizes = np.array([picture.size for picture in pictures], np.int32)
        feeds[contract.IMAGE_SIZES] = np.pad(
            sizes, [(0, input_format.batch - len(sizes)), (0, 0)], "edge"
        )
    return feeds | feeds_of(controls or {}, input_format.batch)


def _as_input(picture: Fitted, input_format: InputFormat) -> Pixels:
    pixels = picture.pixels
    if input_format.format != "pixels":
        frame = pixels if picture.is_frame else formats.encoded(pixels, input_format)
        return formats.filled_up(frame, input_format)
    white = 255 if pixels.dtype == np.uint8 else 1
    if white != input_format.white:
        pixels = pixels.astype(np.float32) * input_format.white / white
    if input_format.color == "bgr":
        pixels = with_red_and_blue_swapped(pixels)
    if pixels.strides[2] < 0:  # NumPy copies reversed channels far faster one by one
        pixels = np.stack([pixels[..., channel] for channel in range(pixels.shape[2])], axis=2)
    below, right = input_format.height - pixels.shape[0], input_format.width - pixels.shape[1]
    if below or right:
        pixels = np.pad(pixels, [(0, below), (0, right), (0, 0)])
    return pixels.astype(input_format.dtype, copy=False)
