"""A mask as one polygon through its outermost pixels, which is how YOLO's labels hold it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detc.runtime.results.detections import Detections

Points = NDArray[np.int64]
"""[N,2] as x, y."""

_UP, _DOWN = (0, -1), (0, 1)


def polygon_of(found: Detections, row: int) -> Points:
    (rows, columns), chances = found._mask_window(row)
    return np.asarray(polygon(chances > 0.5) + np.array([columns.start, rows.start]))


def polygon(mask: NDArray[Any]) -> Points:
    """Holes are filled, and separate parts are joined by lines of no width."""
    whole = np.zeros((0, 2), np.int64)
    for part in outlines(mask):
        whole = _joined(whole, part) if len(whole) else part
    return whole


def outlines(mask: NDArray[Any]) -> Iterator[Points]:
    """The corners of each part, anticlockwise from its top left."""
    framed = np.pad(mask, 1)
    crossings: dict[int, list[int]] = defaultdict(list)
    for y, before in np.argwhere(framed[:, 1:] & ~framed[:, :-1]).tolist():
        is_enclosed = sum(x <= before + 1 for x in crossings[y]) % 2
        if not is_enclosed:
            yield _corners(np.array(list(_walk(framed, (before + 1, y), crossings)))) - 1


def _walk(
    mask: NDArray[Any], start: tuple[int, int], crossings: dict[int, list[int]]
) -> Iterator[tuple[int, int]]:
    """Round a part, with the outside on the left. It notes where each row enters and leaves it."""
    (x, y), (dx, dy) = start, _UP
    while True:
        yield x, y
        if (dx, dy) in (_UP, _DOWN):
            crossings[y].append(x if (dx, dy) == _UP else x + 1)
        if mask[y + dy - dx, x + dx + dy]:  # ahead and to the left
            x, y, dx, dy = x + dx + dy, y + dy - dx, dy, -dx
        elif mask[y + dy, x + dx]:
            x, y = x + dx, y + dy
        else:
            dx, dy = -dy, dx
        if (x, y) == start and (dx, dy) == _UP:
            return


def _corners(clockwise: Points) -> Points:
    points = np.roll(clockwise[::-1], 1, axis=0)
    points = points[(points != np.roll(points, -1, axis=0)).any(axis=1)]
    steps = np.roll(points, -1, axis=0) - points
    corners: Points = points[(steps != np.roll(steps, 1, axis=0)).any(axis=1)]
    return corners if len(corners) else clockwise[:1]


def _joined(whole: Points, part: Points) -> Points:
    """A detour from the nearest corner, round the part, and back."""
    distances = ((whole[:, None] - part) ** 2).sum(axis=2)
    leave, enter = np.unravel_index(distances.argmin(), distances.shape)
    return np.concatenate([whole[: leave + 1], part[enter:], part[: enter + 1], whole[leave:]])
