"""The sizes that a picture goes through."""

import math

from detc.compiler.planning.plan import Geometry, Size
from detc.compiler.spec.maxima import MAX_CANVAS, MAX_SIDE
from detc.compiler.spec.spec import Spec
from detc.runtime.metadata import InputFormat, Region


def input_format(spec: Spec) -> InputFormat:
    given = spec.settings.input
    return InputFormat(
        batch=given.batch,
        channels=given.channels,
        height=spec["input.height"] or spec["input.max_height"],
        width=spec["input.width"] or spec["input.max_width"],
        any_size=given.height is None,
        dtype=given.dtype,
        white=255 if given.dtype == "uint8" else given.range or 1,
        layout=given.layout,
        color=given.color,
    )


def resolve_geometry(spec: Spec, form: InputFormat) -> Geometry:
    """`spec` has its `resize` and `pad` resolved."""
    crop, resize = spec.settings.preprocess.crop, spec.settings.preprocess.resize
    top, left = crop.top or 0, crop.left or 0
    source = (crop.height or form.height - top, crop.width or form.width - left)
    region = Region(top=top, left=left, height=source[0], width=source[1])
    if resize.height and resize.width:
        extent = (resize.height, resize.width)
    elif resize.min and resize.max and form.any_size:
        extent = _largest(source, resize.min, resize.max)
    elif resize.min and resize.max:
        extent = scaled(source, resize.min, resize.max)
    else:
        extent = source
    if min(extent) < 1 or max(extent) > MAX_SIDE:
        message = f"a {source[0]}x{source[1]} picture would become {extent[0]}x{extent[1]}"
        raise spec.error("preprocess.resize", message, f"each side must be from 1 to {MAX_SIDE}")
    resized = None if form.any_size and not resize.height else extent
    canvas = _canvas(spec, extent)
    if canvas[0] * canvas[1] > MAX_CANVAS:
        message = f"the model would see {canvas[0]}x{canvas[1]}, over {MAX_CANVAS:,} pixels"
        raise spec.error("preprocess", message, "resize or pad to less")
    if resized and (resized[0] > canvas[0] or resized[1] > canvas[1]):
        message = f"the resized picture is {resized[0]}x{resized[1]}, larger than this"
        raise spec.error("preprocess.pad", message, "pad to at least that size")
    return Geometry(region, resized, (min(extent[0], canvas[0]), min(extent[1], canvas[1])), canvas)


def scaled(size: Size, short: int, long: int) -> Size:
    """torchvision's rule, in the doubles that it uses."""
    scale = min(short / min(size), long / max(size))
    return math.floor(size[0] * scale), math.floor(size[1] * scale)


def _largest(bound: Size, short: int, long: int) -> Size:
    """A side grows most when the other is one pixel."""
    return min(long, short * bound[0]), min(long, short * bound[1])


def _canvas(spec: Spec, extent: Size) -> Size:
    pad = spec.settings.preprocess.pad
    if pad.height and pad.width:
        return pad.height, pad.width
    multiple = pad.multiple or 1
    return -(-extent[0] // multiple) * multiple, -(-extent[1] // multiple) * multiple
