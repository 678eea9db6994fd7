"""Where a reference puts a picture. It works this out from the spec, apart from the compiler."""

import math
from dataclasses import dataclass, replace

from detc.compiler.common.maxima import MAX_CANVAS, MAX_SIDE
from detc.compiler.reference import Array, Placement
from detc.compiler.reference.interface import DoesNotFit
from detc.compiler.spec.schema import Preprocess, Resize
from detc.compiler.spec.spec import Spec
from detc.runtime.pictures.loading import Pixels

Size = tuple[int, int]
"""Height, width."""


@dataclass(frozen=True)
class Layout:
    resized: Size
    canvas: Size
    offset: Size
    """The padding above the picture, and to its left."""


def placed(spec: Spec, frame: Pixels, source: Pixels, origin: Array) -> tuple[Layout, Placement]:
    """Where this one picture goes, and how its results come back."""
    steps, restore = spec.settings.preprocess, spec.settings.postprocess.restore
    size = (source.shape[0], source.shape[1])
    layout = layout_of(steps, size)
    back = Placement(
        frame.shape[:2], size, origin, layout.resized, layout.offset, bool(restore.clip)
    )
    if restore.scale not in ("nominal", "ratio"):
        return layout, back
    height, width = _unrounded(steps.resize, size)
    back = replace(back, resized=(height, width))
    if restore.scale == "nominal" and steps.pad.place == "center":
        back = replace(
            back, offset=((layout.canvas[0] - height) / 2, (layout.canvas[1] - width) / 2)
        )
    return layout, back


def canvas_of(spec: Spec) -> Size:
    """For frames of any size, it holds every picture that the spec allows."""
    given, steps = spec.settings.input, spec.settings.preprocess
    if given.height and given.width:
        height = steps.crop.height or given.height - (steps.crop.top or 0)
        width = steps.crop.width or given.width - (steps.crop.left or 0)
        return _padded(steps, resized_size(steps.resize, (height, width)))
    resize, largest = steps.resize, (given.max_height or 1, given.max_width or 1)
    if resize.fit:
        return _padded(steps, (resize.fit[0], resize.fit[1]))
    if resize.min and resize.max:  # a side grows most when the other is one pixel
        height, width = (min(resize.max, resize.min * side) for side in largest)
        return _padded(steps, (height, width))
    return _padded(steps, resized_size(resize, largest))


def _padded(steps: Preprocess, size: Size) -> Size:
    (height, width), pad, unit = size, steps.pad, steps.pad.multiple or 1
    return pad.height or height + -height % unit, pad.width or width + -width % unit


def layout_of(steps: Preprocess, size: Size) -> Layout:
    (height, width), pad = resized_size(steps.resize, size), steps.pad
    rows, columns = _padded(steps, (height, width))
    is_too_large = max(height, width) > MAX_SIDE or rows * columns > MAX_CANVAS
    if min(height, width) < 1 or height > rows or width > columns or is_too_large:
        raise DoesNotFit
    offset = ((rows - height) // 2, (columns - width) // 2) if pad.place == "center" else (0, 0)
    return Layout((height, width), (rows, columns), offset)


def resized_size(resize: Resize, size: Size) -> Size:
    if resize.round == "detr" and resize.min and resize.max:
        height, width = _as_transformers(size, resize.min, resize.max, bool(resize.multiple))
    elif resize.round == "nearest":
        height, width = (max(1, round(side)) for side in _unrounded(resize, size))
    else:
        height, width = map(math.floor, _unrounded(resize, size))
    return _cut_down(resize, height, width)


def _cut_down(resize: Resize, height: int, width: int) -> Size:
    unit = resize.multiple or 1
    return height // unit * unit, width // unit * unit


def _unrounded(resize: Resize, size: Size) -> tuple[float, float]:
    height, width = size
    if resize.height and resize.width:
        return _cut_down(resize, resize.height, resize.width)
    ratio = 1.0
    if resize.fit:
        ratio = min(resize.fit[0] / height, resize.fit[1] / width)
    elif resize.min and resize.max:
        ratio = min(resize.min / min(size), resize.max / max(size))
    return height * ratio, width * ratio


def _as_transformers(size: Size, shortest: int, longest: int, is_yolos: bool) -> Size:
    height, width = size
    exact = float(shortest)
    if max(size) / min(size) * shortest > longest:
        exact = longest * min(size) / max(size)
    if width < height:
        stays = round(exact) == width and not is_yolos
        return size if stays else (int(exact * height / width), round(exact))
    return size if round(exact) == height else (round(exact), int(exact * width / height))
