"""The exact 8-bit resizes, for sizes that are known only when the model runs.

The libraries work out their weights in doubles. Here the weights come from long division of whole
numbers below 2^24, which rounds to the same ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detc.compiler.common.maxima import MAX_SIDE_OF_ANY_SIZE
from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.errors import PastLimit
from detc.compiler.ops import filters, two_taps
from detc.compiler.ops.filters import turned, turned_back
from detc.compiler.ops.select import take

_EXACT = 1 << 24
_Unit = Callable[[Value], "Value | float"]
"""From a picture's largest weight to the unit that its weights are rounded to, both in 2^-22."""


@dataclass(frozen=True)
class Axis:
    old: Value
    """[B or 1,1]: each picture's own length."""
    new: Value
    most_old: int
    most_new: int
    most_shrinking: float

    def require_exact(self, op: Ops) -> None:
        longest = max(self.most_old, self.most_new)
        if (2 * self.most_new + 4) * (longest + 2) >= _EXACT or longest > MAX_SIDE_OF_ANY_SIZE:
            reason = (
                f"this filter is not exact from up to {self.most_old} pixels to {self.most_new}"
            )
            raise PastLimit(op.cursor.step, reason, "lower `max_height` and `max_width`")

    @property
    def centres(self) -> Value:
        """[B,most_new]: of the new lines, among the old ones, times twice the new length."""
        return self.old * (2 * np.arange(self.most_new) + 1)


def opencv(op: Ops, pictures: Value, down: Axis, across: Axis) -> Value:
    rows, columns = two_taps_of(op, down), two_taps_of(op, across)
    if op.choices.gathers_elements and pictures.shape[0] == 1:
        return two_taps.by_elements(
            op, pictures, *([(at[0], w[0]) for at, w in taps] for taps in (rows, columns))
        )
    both = turned(_picked(op, pictures, op.Concat(*(at for at, _ in rows), axis=1)))
    at, weights = (_stacked(op, parts) for parts in zip(*columns, strict=True))
    wide = two_taps.cut_to_whole(op, _blend(op, both, at, weights / 16))
    by_row = op.Concat(*(weight for _, weight in rows), axis=1)[:, None, None]
    products = two_taps.times_a_weight(op, wide, by_row)
    sums = products[..., : down.most_new] + products[..., down.most_new :]
    return turned_back(two_taps.quartered(op, sums))


def two_taps_of(op: Ops, axis: Axis) -> list[tuple[Value, Value]]:
    """Each new line's two old ones, with their weights: [B,most_new] each."""
    span = 2 * axis.new
    following, rest = _divided(op, axis.centres + axis.new, span)
    weight, rest = _divided(op, rest * two_taps.ONE, span)
    # Its position is a float32, whose last bit decides how near to a half counts as one.
    powers = 2.0 ** np.arange(12)
    is_between = (following[..., None] > powers) & (following[..., None] <= 2 * powers)
    last_bit = (is_between.to(FLOAT) * (powers / 4096)).sum(2)[..., 0]
    is_half = op.Abs(2 * rest - span) <= span * last_bit
    is_odd = weight - 2 * op.Floor(weight * 0.5)
    weight = weight + op.Where(is_half, is_odd, (2 * rest > span).to(FLOAT))
    first, second = (op.Min(op.Max(following + step, 0), axis.old - 1) for step in (-1, 0))
    return [(first, two_taps.ONE - weight), (second, weight)]


def antialias(op: Ops, pictures: Value, down: Axis, across: Axis) -> Value:
    return _across_then_down(op, pictures, down, across, _unit_that_fits)


def pillow(op: Ops, pictures: Value, down: Axis, across: Axis) -> Value:
    usual = _across_then_down(op, pictures, down, across, _finest_unit)
    if not filters.pillow_may_go_down_first():
        return usual
    short = _by_triangle(op, pictures, down, _finest_unit)
    other = turned_back(_by_triangle(op, turned(short), across, _finest_unit))
    goes_down_first = down.old - down.new > op.Relu(2 * (across.old - across.new))
    return op.Where(goes_down_first[..., None, None], other, usual)


def _finest_unit(largest: Value) -> float:
    return 1


def _unit_that_fits(largest: Value) -> Value:
    """The least power of two that leaves the largest weight within an int16."""
    units = 2.0 ** np.arange(8)
    return 1 + ((largest * (1 / units) >= 2**15 - 0.5).to(FLOAT) * units).sum(2)


def _across_then_down(op: Ops, pictures: Value, down: Axis, across: Axis, unit_for: _Unit) -> Value:
    wide = turned_back(_by_triangle(op, turned(pictures), across, unit_for))
    return _by_triangle(op, wide, down, unit_for)


def _by_triangle(op: Ops, lines: Value, axis: Axis, unit_for: _Unit) -> Value:
    old, new, centres = axis.old[..., None], axis.new[..., None], axis.centres[..., None]
    reach, most_reach = 2 * op.Max(old, new), max(axis.most_shrinking, 1)
    first = op.Relu(op.Floor((centres - reach) / (2 * new) + 0.25))
    at = op.Min(first, old) + np.arange(min(math.ceil(2 * most_reach) + 1, axis.most_old))
    counts = (at < old) & (new > np.arange(axis.most_new)[:, None])
    heights = op.Relu(reach - op.Abs((2 * at + 1) * new - centres)) * counts.to(FLOAT)
    most_total = 2 * max(axis.most_old, axis.most_new) * (2 * most_reach + 2)
    exact = _in_23_bits(op, heights, op.Max(heights.sum(2), 1), most_total) * 0.5
    unit = unit_for(exact.max(2).max(1))
    weights = op.Floor(exact / unit + 0.5) * unit
    # The sum would have too many bits, so its last ones are summed and dropped apart.
    high, at = op.Floor(weights * 2.0**-7), op.Min(at, old - 1)
    taps = _taps_at(op, lines, at)
    total = _weighted(op, taps, high) + op.Floor(_weighted(op, taps, weights * 2.0**-7 - high))
    return op.Floor(total * 2.0**-15 + 0.5).reshape(*taps.shape[:2], *lines.shape[2:])


def _in_23_bits(op: Ops, part: Value, whole: Value, most: float) -> Value:
    """floor(2^23 * part / whole), a few bits at a time."""
    quotient, step = op.constant(0.0), max(1, 23 - math.ceil(math.log2(most)))
    for done in range(0, 23, step):
        gain = 2 ** min(step, 23 - done)
        digits, part = _divided(op, part * gain, whole)
        quotient = quotient * gain + digits
    return quotient


def _divided(op: Ops, total: Value, by: Value) -> tuple[Value, Value]:
    """The quotient and the remainder. A runtime's own division may be one off."""
    quotient = op.Floor(total / by)
    rest = total - quotient * by
    off = (rest >= by).to(FLOAT) - (rest < 0).to(FLOAT)
    return quotient + off, rest - off * by


def _stacked(op: Ops, parts: tuple[Value, ...]) -> Value:
    return op.Concat(*(part[..., None] for part in parts), axis=2)


def _picked(op: Ops, lines: Value, at: Value) -> Value:
    """[B,N,...] at [B or 1,K]."""
    index = at.to(op.index_type)
    return op.Gather(lines, index[0], axis=1) if at.shape[0] == 1 else take(op, lines, index)


def _taps_at(op: Ops, lines: Value, at: Value) -> Value:
    """[B,N,...] at [B or 1,K,taps] -> float [B,K,taps,all else]."""
    picked = _picked(op, lines, at.reshape(at.shape[0], -1))
    return picked.to(FLOAT).reshape(lines.shape[0], *at.shape[1:], -1)


def _weighted(op: Ops, taps: Value, weights: Value) -> Value:
    if op.choices.exact_products:
        return weights[:, :, None] @ taps
    return (taps * weights[..., None]).sum(2)


def _blend(op: Ops, lines: Value, at: Value, weights: Value) -> Value:
    blended = _weighted(op, _taps_at(op, lines, at), weights)
    return blended.reshape(lines.shape[0], at.shape[1], *lines.shape[2:])
