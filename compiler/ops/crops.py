"""Cuts N crops out of frames, as OpenCV would. They come as [N,C,h,w], in whole levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.value import Traced
from detc.compiler.ops import any_size, two_taps


@dataclass(frozen=True)
class Windows(Traced):
    """Where each crop lies. Its pixel (u, v) stands for `origin + u * across + v * down`."""

    origin: Value
    """[N,2] as x, y, as are the next three."""
    across: Value
    down: Value
    frame: Value
    """The size of its own picture."""
    picture: Value
    """[N,1]: which of the batch that is."""

    def to_frame(self, points: Value) -> Value:
        """[N,P,2] in the crops' pixels."""
        along = points[..., :1] * self.across[:, None] + points[..., 1:] * self.down[:, None]
        return along + self.origin[:, None]


@dataclass(frozen=True)
class Frames:
    pixels: Value
    """[B*H*W,C]."""
    height: int
    width: int
    white: float | None
    """None where they hold whole levels up to 255 already."""

    def at(self, op: Ops, picture: Value, rows: Value, columns: Value) -> Value:
        """[N,1], and [N,...] that broadcast with each other -> [N,C,...]."""
        index = op.index_type
        first_row = picture.reshape(-1, *[1] * (len(rows.shape) - 1)).to(index) * self.height
        places = (rows.to(index) + first_row) * self.width + columns.to(index)
        count, *rest = places.shape
        # With the channels outermost, the arithmetic that follows runs along whole lines.
        picked = op.Gather(self.pixels, places.reshape(count, -1)).transpose(0, 2, 1).to(FLOAT)
        if self.white:
            picked = op.Clip(op.Round(picked * (255 / self.white)), 0, 255)
        return picked.reshape(count, -1, *rest)


def warped(
    op: Ops, frames: Frames, windows: Windows, size: Sequence[int], *, repeats: bool
) -> Value:
    """Bilinearly. Beyond its picture, a crop is black or `repeats` the edge."""
    u, v = np.arange(size[1]), np.arange(size[0])[:, None]

    def neighbours(axis: int) -> tuple[Value, Value]:
        """[N,2,h*w] each: the two lines around each sample, and their weights."""
        origin, across, down, length = (
            pairs[:, axis, None, None]
            for pairs in (windows.origin, windows.across, windows.down, windows.frame)
        )
        place = (across * u + (down * v + origin)).reshape(origin.shape[0], 1, -1)
        place = op.Min(op.Max(place, -1), length)
        first = op.Floor(place)
        lines, share = op.Concat(first, first + 1, axis=1), place - first
        weights, inside = op.Concat(1 - share, share, axis=1), op.Min(op.Max(lines, 0), length - 1)
        return inside, weights if repeats else weights * op.Equal(inside, lines).to(FLOAT)

    (columns, across), (rows, down) = neighbours(0), neighbours(1)
    corners = frames.at(op, windows.picture, rows[:, :, None], columns[:, None])
    blend = _sum_of_two(_sum_of_two(corners * across[:, None, None], 3) * down[:, None], 2)
    return op.Round(blend).reshape(*blend.shape[:2], *size)


def sliced(op: Ops, frames: Frames, windows: Windows, size: Sequence[int]) -> Value:
    """Upright windows of whole pixels inside their pictures, resized. An empty one is black."""
    sides = op.Round(windows.across * size[1] + windows.down * size[0])

    def neighbours(axis: int, new: int, most: int) -> tuple[Value, Value]:
        """[N,2*new] each: every first line and then every second, and their weights."""
        start, old, length = (x[:, axis, None] for x in (windows.origin, sides, windows.frame))
        line = any_size.Axis(op.Max(old, 1), op.constant([[new]], FLOAT), most, new, most / new)
        line.require_exact(op)
        taps = zip(*any_size.two_taps_of(op, line), strict=True)
        lines, weights = (op.Concat(*both, axis=1) for both in taps)
        return op.Min(lines + start, length - 1), weights * op.Min(old, 1)

    columns, across = neighbours(0, size[1], frames.width)
    rows, down = neighbours(1, size[0], frames.height)
    count = rows.shape[0]
    picked = frames.at(
        op, windows.picture, rows[:, None, :, None], columns.reshape(count, 2, 1, -1)
    )
    wide = op.Floor(_sum_of_two(picked * (across / 16).reshape(count, 1, 2, 1, -1), 2))
    products = two_taps.times_a_weight(op, wide, down[:, None, :, None])
    return two_taps.quartered(op, products[:, :, : size[0]] + products[:, :, size[0] :])


def _sum_of_two(values: Value, axis: int) -> Value:
    before = (slice(None),) * axis
    return values[(*before, 0)] + values[(*before, 1)]
