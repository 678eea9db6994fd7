"""From the input tensors to the canvas."""

from dataclasses import replace

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering.data import Flags, InputTensor, Pictures, Sizes, unless_finite
from detc.compiler.ops import any_size, area, filters, image, squaring, two_taps
from detc.compiler.ops.frames import YuvFrames
from detc.compiler.ops.sizes import by_shorter_side, clamp_sizes, scaled, to_fit
from detc.compiler.program import Size
from detc.compiler.program.preprocess import Crop, Input, Normalize, Pad, Resize
from detc.compiler.program.sizes import FitInside, Scale, Stretch

_IN_8_BITS = {
    "opencv": two_taps.opencv,
    "area": area.resize,
    "antialias": filters.antialias,
    "bicubic": filters.bicubic,
    "pillow": filters.pillow,
}
_FOR_ANY_SIZE = {
    "opencv": any_size.opencv,
    "antialias": any_size.antialias,
    "pillow": any_size.pillow,
}


def convert(
    op: Ops, step: Input, images: InputTensor, sizes: InputTensor | None
) -> tuple[Pictures, Sizes, Flags]:
    largest = (step.format.height, step.format.width)
    size = _fixed(op, largest)
    if sizes is not None:
        values, impossible = clamp_sizes(op, sizes.value.to(FLOAT), largest)
        size = Sizes(values, vary=True, impossible=impossible)
    data = image.movable(op, images.value)
    as_yuv = YuvFrames(data, step.format) if step.format.is_yuv else None
    return Pictures(image.convert(op, data, step.format), step.format, as_yuv), size, size.flags()


def _fixed(op: Ops, size: Size) -> Sizes:
    return Sizes(op.constant([size], FLOAT))


def crop(op: Ops, step: Crop, pictures: Pictures) -> tuple[Pictures, Sizes]:
    as_yuv = pictures.as_yuv and replace(
        pictures.as_yuv, top=step.region.top, left=step.region.left
    )
    cropped = Pictures(image.crop(op, pictures.pixels, step.region), pictures.format, as_yuv)
    return cropped, _fixed(op, (step.region.height, step.region.width))


def resize(
    op: Ops, step: Resize, pictures: Pictures, source: Sizes
) -> tuple[Pictures, Sizes, Flags]:
    pixels, size = pictures.pixels, _fixed(op, step.extent)
    if source.vary and not isinstance(step.rule, Stretch):
        size = _size_of_each(op, step, source, largest=pixels.shape[1:3])
    if step.filter == "owlv2":
        pixels = squaring.resize(op, pixels, step.extent)
    elif step.rule is None or (not source.vary and pixels.shape[1:3] == step.extent):
        pixels = pixels[:, : step.extent[0], : step.extent[1]]
    elif step.filter == "linear":
        pixels = image.resize(op, pixels, source.values, size.values, step.extent)
    elif pictures.as_yuv and step.filter == "opencv" and not source.vary:
        pixels = two_taps.opencv_of_frames(op, pictures.as_yuv, pixels.shape[1:3], step.extent)
    elif pictures.format.dtype == "uint8":
        pixels = _in_8_bits(op, step, pixels, source, size)
    else:
        gain = 255 / pictures.format.white
        levels = op.Clip(op.Floor(pixels * gain + 0.5), 0, 255)
        if source.vary:  # the rest of the tensor may hold NaN
            levels = image.blank_outside(op, levels, source.values)
        pixels = _in_8_bits(op, step, levels, source, size) / gain
    return Pictures(pixels, pictures.format), size, size.flags()


def _size_of_each(op: Ops, step: Resize, source: Sizes, largest: tuple[int, ...]) -> Sizes:
    wanted, rule, scale = source.values, step.rule, None
    if isinstance(rule, FitInside | Scale):
        if isinstance(rule, FitInside):
            ratio = to_fit(op, wanted, rule.size)
        else:
            ratio = by_shorter_side(op, wanted, largest, short=rule.short, long=rule.long)
        wanted = scaled(op, wanted, ratio, largest, nearest=rule.rounding == "nearest")
        wanted = op.Max(wanted, 1) if rule.rounding == "nearest" else wanted
        if rule.multiple > 1:
            wanted = op.Floor((wanted + 0.5) / rule.multiple) * rule.multiple
        scale = ratio.goal.to(FLOAT) / ratio.divisor.to(FLOAT)
    values, off_canvas = clamp_sizes(op, wanted, step.extent)
    return Sizes(values, vary=True, impossible=off_canvas, scale=scale)


def _in_8_bits(op: Ops, step: Resize, pixels: Value, source: Sizes, size: Sizes) -> Value:
    if not source.vary:
        return _IN_8_BITS[step.filter](op, pixels, step.extent)
    new = op.Expand(size.values, list(source.values.shape))
    shrinking = _most_shrinking(step, (pixels.shape[1], pixels.shape[2]))
    down, across = (
        any_size.Axis(
            source.values[:, n : n + 1],
            new[:, n : n + 1],
            pixels.shape[1 + n],
            step.extent[n],
            shrinking[n],
        )
        for n in (0, 1)
    )
    down.require_exact(op)
    across.require_exact(op)
    return _FOR_ANY_SIZE[step.filter](op, pixels, down, across)


def _most_shrinking(step: Resize, largest: Size) -> tuple[float, float]:
    rule = step.rule
    assert rule is not None
    down, across = (1 / scale for scale in rule.scale(largest))
    # Cutting a side of nearly 3 down to 2 shrinks it by half as much again.
    slack = 1 if isinstance(rule, Stretch) else 1.5 if rule.multiple == 1 else 2
    return slack * down, slack * across


def normalize(op: Ops, step: Normalize, pictures: Pictures) -> Pictures:
    return replace(pictures, pixels=image.normalize(op, pictures.pixels, pictures.format, step))


def pad(op: Ops, step: Pad, pictures: Pictures, resized: Sizes) -> Pictures:
    pixels, fill = pictures.pixels, (step.fill or 0) * pictures.format.white / 255
    if resized.vary and step.is_centred:
        offset = resized.centred_in(op, step.canvas)
        pixels = image.moved(op, pixels, offset, step.canvas)
        return replace(
            pictures, pixels=image.blank_outside(op, pixels, resized.values, fill, offset)
        )
    if resized.vary:
        pixels = image.blank_outside(op, pixels, resized.values, fill)
    planes = image.pad(op, pixels, step.canvas, step.offset, fill)
    return replace(pictures, pixels=planes.transpose(0, 2, 3, 1))


def as_canvas(op: Ops, pictures: Pictures) -> tuple[Value, Flags]:
    """[B,C,H,W], as a network takes them. Only a float input can bring NaN or infinity."""
    canvas = pictures.pixels.transpose(0, 3, 1, 2).to(FLOAT)
    is_float = pictures.format.dtype == "float32"
    return canvas, unless_finite(op, canvas.shape[0], canvas) if is_float else Flags()
