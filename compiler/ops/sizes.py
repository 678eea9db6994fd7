"""torchvision's rule for a picture's resized size, for sizes known only when the model runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detc.compiler.graph import FLOAT, INT32, Ops, Value


def clamp_sizes(op: Ops, sizes: Value, largest: Sequence[int]) -> tuple[Value, Value]:
    """Float [B,2] -> the nearest from 1 to `largest`, and [B,1]: whether that differs."""
    clamped = op.Min(op.Max(sizes, 1), list(largest))
    return clamped, op.Abs(clamped - sizes).sum(1) > 0


def resized_size(op: Ops, sizes: Value, largest: Sequence[int], *, short: int, long: int) -> Value:
    """Float [B,2] -> floor(size * min(short / shorter side, long / longer side)), as in doubles.

    Integers give the exact quotient. Where that is a whole number, doubles sometimes fall just
    below it, and so one pixel short: a table lists those cases.
    """
    long = min(long, short * max(largest))  # a larger one never binds, and could overflow
    sides = sizes.to(INT32)
    shorter, longer = op.Min(sides[:, :1], sides[:, 1:]), op.Max(sides[:, :1], sides[:, 1:])
    by_short = longer * short <= shorter * long
    goal = op.Where(by_short, op.constant(short, INT32), long)
    divisor = op.Where(by_short, shorter, longer)
    exact = (sides * goal / divisor).to(FLOAT)
    table = _shortfalls(max(largest), short, long)
    if not len(table):
        return exact
    listed = (
        op.Equal(goal[..., None], table[:, 0])
        & op.Equal(divisor[..., None], table[:, 1])
        & op.Equal(sides[..., None], table[:, 2])
    )
    return exact - listed.to(FLOAT).max(2)[..., 0]


def _shortfalls(largest: int, short: int, long: int) -> NDArray[np.int64]:
    """Each (goal, divisor, side) for which side * (goal / divisor) is whole, but not in doubles."""
    found = []
    for goal in {short, long}:
        for divisor in range(1, largest + 1):
            stride = divisor // np.gcd(goal, divisor)
            sides = np.arange(stride, min(largest, divisor * long // goal) + 1, stride)
            low = sides[np.floor(sides * (goal / divisor)) < sides * goal // divisor]
            found += [(goal, divisor, side) for side in low.tolist()]
    return np.array(sorted(found), np.int64).reshape(-1, 3)
