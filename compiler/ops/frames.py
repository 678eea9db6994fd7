"""From a decoder's frame to RGB, with OpenCV's fixed-point arithmetic."""

from dataclasses import dataclass

import numpy as np

from detc.compiler.graph import FLOAT, INT32, Ops, Value
from detc.compiler.graph.value import Traced
from detc.compiler.ops.filters import Array, pick_lines
from detc.runtime.model.metadata import InputFormat
from detc.runtime.pictures.formats import ONE, Coefficients, coefficients


@dataclass(frozen=True)
class YuvFrames(Traced):
    """Converting takes far longer than picking, so a step can ask for just the pixels it reads."""

    data: Value
    form: InputFormat
    top: int = 0
    """Where row 0 lies in the frame, after a crop."""
    left: int = 0

    def rgb_at(self, op: Ops, rows: Array, columns: Array) -> Value:
        """-> [B,rows,columns,3], with whole values to 255."""
        places = self._places(rows + self.top, columns + self.left)
        luma, u, v = (_picked(op, *place).reshape(self.data.shape[0], -1) for place in places)
        convert = _in_integers if op.choices.exact_products else _in_floats
        planes = convert(op, luma, u, v, coefficients(self.form))
        return planes.reshape(-1, 3, len(rows), len(columns)).transpose(0, 2, 3, 1)

    def _places(self, rows: Array, columns: Array) -> list[tuple[Value, Array, Array]]:
        """For Y, U and V: the frames as lines of bytes, and these pixels' places among them."""
        data, name, height = self.data, self.form.format, self.form.height
        batch, pairs = data.shape[0], columns // 2
        if name in ("yuyv", "uyvy"):
            lines = data.reshape(batch, height, -1)
            chroma = [(lines, rows, 4 * pairs + name.index(plane)) for plane in "uv"]
            return [(lines, rows, 2 * columns + name.index("y")), *chroma]
        if name == "i420":
            halves = data.reshape(batch, 3 * height, -1)
            starts = (2 * height, 2 * height + height // 2)
            chroma = [(halves, start + rows // 2, pairs) for start in starts]
        else:
            order = (0, 1) if name == "nv12" else (1, 0)
            chroma = [(data, height + rows // 2, 2 * pairs + place) for place in order]
        return [(data, rows, columns), *chroma]


def as_rgb(op: Ops, frames: Value, form: InputFormat) -> Value:
    """-> [B,H,W,3], with whole values to 255."""
    if form.is_yuv:
        return YuvFrames(frames, form).rgb_at(op, np.arange(form.height), np.arange(form.width))
    return op.Gather(
        frames, op.constant([form.format.index(c) for c in "rgb"], op.index_type), axis=3
    )


def _picked(op: Ops, lines: Value, rows: Array, columns: Array) -> Value:
    """[B,N,bytes] -> [B,rows,columns]."""
    lines = pick_lines(op, lines, rows)
    if np.array_equal(columns, np.arange(lines.shape[2])):
        return lines
    if op.choices.exact_products:
        return pick_lines(op, lines.transpose(0, 2, 1), columns).transpose(0, 2, 1)
    return op.Gather(lines, op.constant(columns, op.index_type), axis=2)


def _in_integers(op: Ops, luma: Value, u: Value, v: Value, given: Coefficients) -> Value:
    """[B,N] each -> [B,3*N]."""
    light = op.Clip(luma, given.black, 255).to(INT32) * given.luma
    light = light + (ONE // 2 - given.black * given.luma)
    u, v = u.to(INT32) - 128, v.to(INT32) - 128
    red, blue = light + v * given.v[0], light + u * given.u[2]
    green = light + u * given.u[1] + v * given.v[1]
    return op.Clip((op.Concat(red, green, blue, axis=1) / ONE).to(FLOAT), 0, 255)


def _in_floats(op: Ops, luma: Value, u: Value, v: Value, given: Coefficients) -> Value:
    """A sum has 29 bits, so each coefficient goes in two parts that fp32 holds exactly."""
    luma, u, v = luma.to(FLOAT), u.to(FLOAT) - 128, v.to(FLOAT) - 128
    luma = op.Relu(luma - given.black) if given.black else luma

    def channel(of_u: int, of_v: int) -> Value:
        terms = [(x, share) for x, share in ((luma, given.luma), (u, of_u), (v, of_v)) if share]
        coarse = sum((x * (share // 1024) for x, share in terms), op.constant(512.0))
        first, *others = (x * (share % 1024 / 1024) for x, share in terms)
        return op.Clip(op.Floor((coarse + op.Floor(sum(others, first))) * (1 / 1024)), 0, 255)

    return op.Concat(*map(channel, given.u, given.v), axis=1)
