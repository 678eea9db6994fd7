"""From the input tensor to the backbone's. Pictures are [B,H,W,C], and sizes [B or 1, 2]."""

from collections.abc import Sequence

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.ops.frames import as_rgb
from detc.compiler.ops.select import take
from detc.compiler.program.preprocess import Scaling
from detc.runtime.model.metadata import InputFormat, Region


def convert(op: Ops, images: Value, input_format: InputFormat) -> Value:
    """The input in any layout -> [B,H,W,C]."""
    pictures = movable(op, images)
    if input_format.format != "pixels":
        return as_rgb(op, pictures, input_format)
    return pictures.transpose(0, 2, 3, 1) if input_format.layout == "nchw" else pictures


def movable(op: Ops, images: Value) -> Value:
    """Pixels stay uint8 for as long as the target lets them."""
    return images if op.choices.moves_bytes else images.to(FLOAT)


def crop(op: Ops, pictures: Value, region: Region) -> Value:
    rows = slice(region.top, region.top + region.height)
    return pictures[:, rows, region.left : region.left + region.width]


def normalize(op: Ops, pictures: Value, frame: InputFormat, step: Scaling) -> Value:
    """The input's range and channel order -> the model's."""
    planes = pictures.transpose(0, 3, 1, 2).to(FLOAT)
    swapped = frame.model_copy(update={"color": "bgr"}).channel_order
    if frame.color != step.color:
        planes = op.Gather(planes, op.constant(swapped, op.index_type), axis=1)
    order = swapped if step.color == "bgr" else slice(None)
    spread, centre = (np.reshape(x, (-1, 1, 1))[order] * frame.white for x in (step.std, step.mean))
    spread = spread / step.gain
    planes = planes - centre if centre.any() else planes
    return (planes / spread if (spread != 1).any() else planes).transpose(0, 2, 3, 1)


def resize(op: Ops, pictures: Value, source: Value, resized: Value, extent: Sequence[int]) -> Value:
    """The top left `source` pixels, bilinearly at size `resized` -> [B,*extent,C].

    ONNX's Resize cannot take a size per picture, and rounds its coordinates unlike torch.
    """
    rows = _interpolate(op, pictures, source[:, :1], resized[:, :1], extent[0])
    # Whole lines are gathered far faster than single pixels, so columns are made into lines.
    columns = rows.transpose(0, 2, 3, 1)
    return _interpolate(op, columns, source[:, 1:], resized[:, 1:], extent[1]).transpose(0, 3, 1, 2)


def _interpolate(op: Ops, lines: Value, old: Value, new: Value, count: int) -> Value:
    """The first `old` of [B,N,...] lines as `new` ones -> [B,count,...]."""
    position = op.Min(op.Max(old / new * (np.arange(count) + 0.5) - 0.5, 0), old - 1)
    low = op.Floor(position)
    high, share = op.Min(low + 1, old - 1), (position - low)[..., None, None]
    if not op.choices.exact_products:
        before, after = (_pick(op, lines, at).to(FLOAT) for at in (low, high))
        return before + (after - before) * share
    pairs = _pick(op, lines, op.Concat(low[..., None], high[..., None], axis=2)).to(FLOAT)
    blend = op.Concat(1 - share, share, axis=3) @ pairs.reshape(lines.shape[0], count, 2, -1)
    return blend.reshape(lines.shape[0], count, *lines.shape[2:])


def _pick(op: Ops, lines: Value, at: Value) -> Value:
    at = at.to(op.index_type).reshape(at.shape[0], -1)
    return op.Gather(lines, at[0], axis=1) if at.shape[0] == 1 else take(op, lines, at)


def blank_outside(
    op: Ops, pictures: Value, size: Value, fill: float = 0, offset: Value | None = None
) -> Value:
    """`fill` outside each picture's own size, whatever was there. It lies at [B,2] `offset`."""

    def is_inside(axis: int) -> Value:
        places, length = np.arange(pictures.shape[1 + axis]), size[:, axis : axis + 1]
        if offset is None:
            return length > places
        start = offset[:, axis : axis + 1]
        return (start < places + 1) & (start + length > places)

    inside = is_inside(0)[:, None, :, None] & is_inside(1)[:, None, None, :]
    return op.Where(inside, pictures.transpose(0, 3, 1, 2).to(FLOAT), fill).transpose(0, 2, 3, 1)


def moved(op: Ops, pictures: Value, offset: Value, canvas: Sequence[int]) -> Value:
    """Down and to the right by [B,2] -> [B,*canvas,C]. Around each lie any of its pixels."""

    def shifted(lines: Value, axis: int) -> Value:
        at = np.arange(canvas[axis]) - offset[:, axis : axis + 1]
        return _pick(op, lines, op.Min(op.Max(at, 0), lines.shape[1] - 1))

    return shifted(shifted(pictures, 0).transpose(0, 2, 3, 1), 1).transpose(0, 3, 1, 2)


def pad(
    op: Ops, pictures: Value, canvas: Sequence[int], offset: Sequence[int] = (0, 0), fill: float = 0
) -> Value:
    """[B,H,W,C] -> [B,C,*canvas], with `offset` of the padding above and to the left."""
    planes = pictures.transpose(0, 3, 1, 2).to(FLOAT)
    after = [
        side - length - before
        for side, length, before in zip(canvas, planes.shape[2:], offset, strict=True)
    ]
    if planes.shape[2:] == tuple(canvas):
        return planes
    return op.Pad(planes, [0, 0, *offset, 0, 0, *after], *([fill] if fill else []))
