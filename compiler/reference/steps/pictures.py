"""What a reference does to a picture, with the real libraries' own calls."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.transforms.v2 import InterpolationMode, functional

from detc.compiler.reference import Array
from detc.compiler.reference.steps.placing import Size
from detc.compiler.spec.schema import Crop
from detc.runtime.pictures.loading import Pixels
from detc.runtime.system.libraries import require

_TORCHVISIONS = {"antialias": InterpolationMode.BILINEAR, "bicubic": InterpolationMode.BICUBIC}


def cropped(pixels: Pixels, crop: Crop, zoom: tuple[float, float]) -> tuple[Pixels, Array]:
    """The part that the model is given, and where it lies, as x, y."""
    rows = _zoomed(crop.top, crop.height, zoom[0], pixels.shape[0])
    columns = _zoomed(crop.left, crop.width, zoom[1], pixels.shape[1])
    return pixels[rows, columns], np.array([columns.start, rows.start], np.float32)


def _zoomed(start: int | None, length: int | None, zoom: float, size: int) -> slice:
    first = min(round((start or 0) * zoom), size - 1)
    return slice(first, first + math.ceil(length * zoom) if length else size)


def as_planes(pixels: Pixels) -> Tensor:
    """[C,H,W], with white at 1."""
    planes = torch.tensor(np.ascontiguousarray(pixels)).permute(2, 0, 1)
    return planes / 255 if planes.dtype == torch.uint8 else planes


def as_bytes(pixels: Pixels) -> Pixels:
    whole = pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).clip(0, 255)
    return np.ascontiguousarray(whole, np.uint8)


def resized(pixels: Pixels, size: Size, filter_name: str | None) -> Pixels:
    if pixels.shape[:2] == size:
        return pixels
    if filter_name == "pillow":
        bands = (Image.fromarray(band) for band in np.moveaxis(as_bytes(pixels), 2, 0).copy())
        each = (band.resize(size[::-1], Image.Resampling.BILINEAR) for band in bands)
        return np.dstack(list(map(np.asarray, each)))
    if filter_name in ("opencv", "area"):
        cv2 = require("cv2")
        method = cv2.INTER_AREA if filter_name == "area" else cv2.INTER_LINEAR
        result = cv2.resize(as_bytes(pixels), size[::-1], interpolation=method)
        return np.reshape(result, (*size, -1))  # it drops a single channel's axis
    if filter_name in _TORCHVISIONS:
        planes = torch.tensor(as_bytes(pixels)).permute(2, 0, 1)
        planes = functional.resize(planes, list(size), _TORCHVISIONS[filter_name])
    else:
        planes = interpolate(as_planes(pixels)[None], size, mode="bilinear")[0]
    return np.asarray(planes.permute(1, 2, 0))
