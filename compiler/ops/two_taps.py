"""OpenCV's INTER_LINEAR, to the byte. Pictures are [B,H,W,C], with whole values to 255.

It blends two columns with 11-bit weights and drops 4 bits. Then it multiplies each of two rows by
its weight, drops 16 bits of each, and rounds a quarter of their sum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from detc.compiler.graph import FLOAT, INT32, Ops, Value
from detc.compiler.graph.value import UINT8
from detc.compiler.ops.filters import Array, blend, pick_lines, turned, turned_back
from detc.compiler.ops.frames import YuvFrames

Placing = Callable[[int, int], tuple[Array, Array]]
"""From the old and new length: each new line's first old one, and the share of the next."""

Tap = tuple[Value, Value]
"""For each new line: an old one, and its weight."""

ONE = 1 << 11
_RUN = 16
"""How many new pixels one row of a product gives."""


@dataclass(frozen=True)
class _Taps:
    lines: Array
    """[new,2]."""
    weights: Array

    @property
    def used(self) -> list[int]:
        """At an odd whole ratio, each new line is one of the old."""
        return [tap for tap in (0, 1) if self.weights[:, tap].any()]

    def in_use(self, op: Ops) -> list[Tap]:
        pairs = ((self.lines[:, tap], self.weights[:, tap]) for tap in self.used)
        return [(op.constant(at, FLOAT), op.constant(weights, FLOAT)) for at, weights in pairs]

    def among_those_read(self) -> tuple[Array, "_Taps"]:
        """The old lines that count, and the same taps for a picture of only those."""
        read = np.unique(self.lines[:, self.used])
        return read, _Taps(read.searchsorted(self.lines).clip(max=len(read) - 1), self.weights)


def opencv(op: Ops, pictures: Value, size: Sequence[int]) -> Value:
    is_halved = pictures.shape[1:3] == (2 * size[0], 2 * size[1])
    if is_halved and pictures.shape[3] not in (1, 3, 4):
        return _halved_to_even(op, pictures)
    if is_halved and op.choices.multiplies_bytes and pictures.dtype == UINT8 and not size[1] % _RUN:
        return _halved_in_bytes(op, pictures)
    if is_halved and op.choices.exact_products:
        return _halved(op, pictures)
    return two_tap_resize(op, pictures, size, _by_centres)


def opencv_of_frames(op: Ops, frames: YuvFrames, old: Sequence[int], size: Sequence[int]) -> Value:
    """From 1080p to 360 rows, this converts a ninth of the pixels."""
    (rows, down), (columns, across) = (
        taps.among_those_read() for taps in _taps_of_both(_by_centres, old, size)
    )
    pixels = frames.rgb_at(op, rows, columns)
    if down.used == across.used == [0] and pixels.shape[1:3] == tuple(size):
        return pixels
    if pixels.shape[1:3] == tuple(old):
        return opencv(op, pixels, size)
    return _by_taps(op, pixels, down, across)


def _by_centres(old: int, new: int) -> tuple[Array, Array]:
    position = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    return np.floor(position), position - np.floor(position)


def two_tap_resize(op: Ops, pictures: Value, size: Sequence[int], place: Placing) -> Value:
    return _by_taps(op, pictures, *_taps_of_both(place, pictures.shape[1:3], size))


def _by_taps(op: Ops, pictures: Value, down: _Taps, across: _Taps) -> Value:
    if op.choices.gathers_elements:
        return by_elements(op, pictures, down.in_use(op), across.in_use(op))
    if down.used == across.used == [0]:
        columns = turned(pick_lines(op, pictures, down.lines[:, 0]))
        return turned_back(pick_lines(op, columns, across.lines[:, 0]))
    needed, rows = np.unique(down.lines, return_inverse=True)
    if len(needed) < pictures.shape[1]:
        pictures = pick_lines(op, pictures, needed)
    wide = blend(op, pick_lines(op, turned(pictures), across.lines), across.weights / 16)
    wide, rows = turned_back(cut_to_whole(op, wide)), rows.reshape(-1, 2)
    first, *other = (
        times_a_weight(
            op,
            pick_lines(op, wide, rows[:, tap]),
            op.constant(down.weights[:, tap, None, None], FLOAT),
        )
        for tap in down.used
    )
    return quartered(op, sum(other, first))


def _taps_of_both(place: Placing, old: Sequence[int], new: Sequence[int]) -> tuple[_Taps, _Taps]:
    down = _taps(place, old[0], new[0], keeps_weights_at_edges=True)
    return down, _taps(place, old[1], new[1], keeps_weights_at_edges=False)


def _taps(place: Placing, old: int, new: int, *, keeps_weights_at_edges: bool) -> _Taps:
    first, share = place(old, new)
    if not keeps_weights_at_edges:
        share[(first < 0) | (first >= old - 1)] = 0
    lines = (first[:, None] + [0, 1]).clip(0, old - 1).astype(int)
    return _Taps(lines, np.rint(np.stack([1 - share, share], axis=1) * ONE))


def cut_to_whole(op: Ops, wide: Value) -> Value:
    return wide.to(INT32) if op.choices.exact_products else op.Floor(wide)


def times_a_weight(op: Ops, wide: Value, weights: Value) -> Value:
    """The product has 26 bits and loses the last 16, so in floats the weight goes in two parts."""
    if wide.dtype == INT32:
        return wide * weights.to(INT32) / 2**16
    high = op.Floor(weights * 0.125)
    products = wide * (high * 2.0**-13)
    if weights.constant is None or (weights.constant % 8).any():
        products = products + op.Floor(wide * (weights * 0.125 - high)) * 2.0**-13
    return op.Floor(products)


def quartered(op: Ops, sums: Value) -> Value:
    return op.Floor(sums.to(FLOAT) * 0.25 + 0.5)


def by_elements(op: Ops, pictures: Value, down: Sequence[Tap], across: Sequence[Tap]) -> Value:
    """Each row is gathered straight into planes, so that nothing but whole lines is transposed."""
    batch, height, _, channels = pictures.shape
    rows, planes = pictures.reshape(batch, height, -1), np.arange(channels)[:, None]

    def widened(lines: Value, columns: Value, weights: Value) -> Value:
        index = (columns * channels + planes).to(op.index_type).reshape(-1)
        return op.Gather(lines, index, axis=2).to(FLOAT) * (weights / 16 + 0 * planes).reshape(-1)

    def weighted(at: Value, weights: Value) -> Value:
        lines = op.Gather(rows, at.to(op.index_type), axis=1)
        first, *other = (widened(lines, *tap) for tap in across)
        known = weights.constant
        column = weights[:, None] if known is None else op.constant(known[:, None])
        return times_a_weight(op, op.Floor(sum(other, first)), column)

    first, *other = (weighted(*tap) for tap in down)
    by_row = quartered(op, sum(other, first)).reshape(batch, first.shape[1], channels, -1)
    return by_row.transpose(0, 1, 3, 2)


def _halved(op: Ops, pictures: Value) -> Value:
    """The rounded mean of each 2x2 block, by a convolution that also sorts pixels into planes."""
    batch, height, _, channels = pictures.shape
    weights = np.tile(np.eye(channels) / 4, (2, 1, 2)).transpose(1, 0, 2)[:, None]
    rows = pictures.to(FLOAT).reshape(batch, 1, height, -1)
    means = op.Conv(rows, weights, np.full(channels, 0.5), strides=[2, 2 * channels])
    return op.Floor(means).transpose(0, 2, 3, 1)


def _halved_in_bytes(op: Ops, pictures: Value) -> Value:
    """The same, by a product with zeros and ones. It takes a third of the time."""
    batch, height, width, channels = pictures.shape
    runs = pictures.reshape(batch * height // 2, 2, -1, 2 * _RUN * channels).transpose(0, 2, 1, 3)
    # From each byte's row, new pixel, column and channel, to a channel and a new pixel.
    adds_to = np.zeros((2, _RUN, 2, channels, channels, _RUN), np.int8)
    for pixel, channel in np.ndindex(_RUN, channels):
        adds_to[:, pixel, :, channel, channel, pixel] = 1
    matrix = op.constant(adds_to.reshape(-1, channels * _RUN))
    sums = op.MatMulInteger(runs.reshape(-1, matrix.shape[0]), matrix)
    planes = sums.reshape(batch, -1, channels, _RUN).transpose(0, 2, 1, 3)
    means = quartered(op, planes.reshape(batch, channels, height // 2, width // 2))
    return means.transpose(0, 2, 3, 1)


def _halved_to_even(op: Ops, pictures: Value) -> Value:
    """OpenCV halves by area, and with unusual counts of channels that rounds a half to even."""
    batch, height, width, channels = pictures.shape
    bands = pictures.to(FLOAT).reshape(batch, height // 2, 2, -1).sum(2)
    sums = bands.reshape(batch, -1, 2, channels).sum(2)
    return op.Round(sums * 0.25).reshape(batch, height // 2, width // 2, channels)
