"""Runs a picture in tiles at its full resolution, and merges what they found.

Two tiles see the same part of an object where they overlap. So two detections are one object if
their boxes agree there, however much of it each tile cut off.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detc.runtime.model.carried import Carried
from detc.runtime.model.metadata import InputFormat, Region
from detc.runtime.pictures.inputs import Fitted, fit_picture, padded
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.boxes import Boxes, Rotated, boxes_of
from detc.runtime.results.detections import Detections, box_fields
from detc.runtime.results.masks import resample
from detc.runtime.results.neighbours import near_pairs

Array = NDArray[Any]
Detect = Callable[[list[Fitted]], list[Detections]]

_AGREEMENT, _CONTAINED = 0.5, 0.7
# A box that ends within this share of a tile's side from its edge may go on past it.
_EDGE, _FEWEST_EDGE_PIXELS = 0.01, 3
_GROWTH = np.array([-1, -1, 1, 1]) * _FEWEST_EDGE_PIXELS
_SAMPLES_ALONG_A_SIDE = 24
_CELLS_FOR_PASTED_MASKS = 112


@dataclass(frozen=True)
class _Tile:
    box: Array
    """x1, y1, x2, y2 in the picture, as are those of its detections."""
    found: Detections
    cut: Array
    """For each detection, whether it reaches an edge that the picture does not have."""

    def at(self, rows: Array) -> "_Some":
        return _Some(self.found._shapes[rows], self.found.labels[rows], self.cut[rows])


@dataclass(frozen=True)
class _Some:
    boxes: Boxes
    labels: Array
    cut: Array


_Piece = tuple[int, int]
"""A tile's number, and a row of its detections."""


def detect_in_tiles(
    pixels: Pixels,
    frame: InputFormat,
    overlap: float,
    detect: Detect,
    overview: Fitted | None = None,
) -> Detections:
    """`overview` is all of `pixels` in one frame. It may show an object that no tile saw whole."""
    size, tiles = pixels.shape[:2], []
    boxes = _tile_boxes(size, frame, overlap)
    while batch := list(itertools.islice(boxes, frame.batch)):
        parts = [pixels[top:bottom, left:right] for left, top, right, bottom in batch]
        results = detect([_as_input(part, frame) for part in parts])
        tiles += [_placed(found, box, size) for found, box in zip(results, batch, strict=True)]
    whole, joined = [], []
    for pieces in _objects(tiles):
        if views := [tiles[n].found[row] for n, row in pieces if not tiles[n].cut[row]]:
            whole.append(max(views, key=lambda view: view.scores[0]))
        else:
            joined.append(_merged([tiles[number].found[row] for number, row in pieces]))
    if joined and overview:
        tiles.append(_placed(detect([overview])[0], np.array([0, 0, size[1], size[0]]), size))
        joined = list(_as_seen_whole(joined, tiles[-1].found))
    return _together([*whole, *joined], tiles)


def _tile_boxes(size: tuple[int, ...], frame: InputFormat, overlap: float) -> Iterator[Array]:
    def spans(length: int, side: int) -> list[tuple[int, int]]:
        """The last is moved back, to end at the edge."""
        last, step = max(length - side, 0), max(side - int(side * overlap), 1)
        return [(start, min(start + side, length)) for start in (*range(0, last, step), last)]

    rows, columns = spans(size[0], frame.height), spans(size[1], frame.width)
    return (np.array([x[0], y[0], x[1], y[1]]) for y in rows for x in columns)


def _as_input(part: Pixels, frame: InputFormat) -> Fitted:
    size = (part.shape[0], part.shape[1])
    return replace(fit_picture(padded(part, frame), frame, None), original=size, content=size)


def _placed(found: Detections, box: Array, size: tuple[int, ...]) -> _Tile:
    masks = found.masks
    if masks is not None and found._paste_in is None:  # N whole pictures would not fit in memory
        whole, cells = box - np.tile(box[:2], 2), _CELLS_FOR_PASTED_MASKS
        each = [resample(m, whole, box, cells) for m, box in zip(masks, found.boxes, strict=True)]
        masks = np.array(each, masks.dtype).reshape(-1, cells, cells)
    boxes = found._shapes.shifted(box[:2])
    margin = np.tile(np.maximum(_EDGE * (box[2:] - box[:2]), _FEWEST_EDGE_PIXELS), 2)
    is_inner = box != [0, 0, size[1], size[0]]
    cut = (((boxes.bounds - box) * [1, 1, -1, -1] < margin) & is_inner).any(axis=1)
    whole_picture = Region(top=0, left=0, height=size[0], width=size[1])
    moved = found._with(
        found._mapped((1, 1), box[:2].tolist()),
        **box_fields(boxes),
        masks=masks,
        _size=(size[0], size[1]),
        _paste_in=whole_picture,
    )
    return _Tile(box, moved, cut)


def _objects(tiles: list[_Tile]) -> list[list[_Piece]]:
    """The surest links go first. Two of one tile are two objects, since its own NMS kept both."""
    every = [(number, row) for number, tile in enumerate(tiles) for row in range(len(tile.found))]
    objects = {piece: [piece] for piece in every}
    for _, first, second in sorted(_links(tiles), reverse=True):
        one, other = objects[first], objects[second]
        if {number for number, _ in one}.isdisjoint(number for number, _ in other):
            one += other
            objects |= dict.fromkeys(other, one)
    return [pieces for piece, pieces in objects.items() if pieces[0] == piece]


def _links(tiles: list[_Tile]) -> Iterator[tuple[float, _Piece, _Piece]]:
    occupied = np.array([number for number, tile in enumerate(tiles) if len(tile.found)], int)
    boxes = np.array([tiles[number].box for number in occupied])
    for index, number in enumerate(occupied.tolist()):
        shared = _intersection(boxes[index], boxes[index + 1 :])
        for other in occupied[index + 1 :][(shared[:, 2:] >= shared[:, :2]).all(axis=1)].tolist():
            for sureness, row, column in _sure_pairs(tiles[number], tiles[other]):
                yield sureness, (number, row), (other, column)


def _sure_pairs(one: _Tile, other: _Tile) -> Iterator[tuple[float, int, int]]:
    """How surely two detections are one object, and their rows."""
    # Grown a little, so that tiles that only touch share a strip too.
    shared = _intersection(one.box, other.box) + _GROWTH
    seen = [_intersection(tile.found.boxes + _GROWTH, shared) for tile in (one, other)]
    # Of two that agree, or that lie one in the other, one holds the other's centre.
    for rows, columns in near_pairs(*seen):
        sureness = _sureness(one.at(rows), other.at(columns), seen[0][rows], seen[1][columns])
        sure = np.flatnonzero(sureness)
        yield from zip(
            *(column[sure].tolist() for column in (sureness, rows, columns)), strict=True
        )


def _sureness(one: _Some, other: _Some, first: Array, second: Array) -> Array:
    """Pair by pair, or 0. `first` and `second` are their parts that both tiles saw."""
    common = _area(_intersection(first, second))
    agreement = common / np.maximum(_area(first) + _area(second) - common, 1e-9)
    areas = [(side.boxes.sides + 2 * _FEWEST_EDGE_PIXELS).prod(axis=1) for side in (one, other)]
    if isinstance(one.boxes, Rotated) and isinstance(other.boxes, Rotated):
        common, agreement = _agreement_of_rotated(one.boxes, other.boxes, first, second)
    is_alike = one.labels == other.labels
    # A piece of an object is easily taken for another class, and its box is less sure.
    is_piece = np.where(areas[0] < areas[1], one.cut, other.cut)
    is_contained = common > _CONTAINED * np.minimum(*areas)
    is_same = (agreement >= _AGREEMENT) & (is_alike | one.cut | other.cut)
    return np.where(is_same | (is_piece & is_contained & is_alike), agreement + 0.25 * is_alike, 0)


def _agreement_of_rotated(
    one: Rotated, other: Rotated, first: Array, second: Array
) -> tuple[Array, Array]:
    """Their common area and IoU within what both tiles saw, counted on a lattice of points.

    Their bounds would not do, since slanted neighbours share most of those.
    """
    low, high = np.minimum(first, second)[:, None, :2], np.maximum(first, second)[:, None, 2:]
    lattice = np.indices([_SAMPLES_ALONG_A_SIDE] * 2).reshape(2, -1).T + 0.5
    points = low + (high - low) * lattice / _SAMPLES_ALONG_A_SIDE
    in_one, in_other = (side.holds(points, _FEWEST_EDGE_PIXELS) for side in (one, other))
    common = (in_one & in_other).mean(axis=1) * (high - low).prod(axis=2)[:, 0]
    return common, (in_one & in_other).sum(axis=1) / (in_one | in_other).sum(axis=1).clip(1)


def _intersection(first: Array, second: Array) -> Array:
    low, high = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    return np.concatenate([low, high], axis=-1)


def _area(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1))


def _as_seen_whole(joined: list[Detections], overview: Detections) -> Iterator[Detections]:
    """The surest objects choose first, and each of the overview's rows serves one."""
    is_free = np.ones(len(overview), bool)
    for found in sorted(joined, key=lambda found: -found.scores[0]):
        is_alike = is_free & (overview.labels == found.labels[0])
        overlap = found._shapes.overlap(overview._shapes)[0] * is_alike
        if overlap.max(initial=0) >= _AGREEMENT:
            is_free[row := int(overlap.argmax())] = False
            yield overview[row]
        else:
            yield found


def _merged(views: list[Detections]) -> Detections:
    """The pieces of an object that no tile saw whole."""
    boxes = np.concatenate([view.boxes for view in views])
    around = boxes_of(np.concatenate([view._shapes.numbers for view in views])).enclosed()
    largest = views[_area(boxes).argmax()]
    parts = {record: _joined(record, views, largest, around) for record in largest._parts()}
    scores = _stacked(views, "scores").max(keepdims=True)
    return largest._with(parts, **box_fields(around), scores=scores)


def _joined(record: Carried, views: list[Detections], largest: Detections, around: Boxes) -> Array:
    pieces = np.concatenate([view._parts()[record] for view in views])
    match record.merging:
        case "largest":
            return largest._parts()[record]
        case "enclosing":
            return around.numbers
        case "cleared":
            return np.zeros_like(pieces[:1])
        case "blend":
            box, cells, boxes = around.bounds[0], pieces.shape[-1], _stacked(views, "boxes")
            each = [resample(mask, at, box, cells) for mask, at in zip(pieces, boxes, strict=True)]
            return np.asarray(np.max(each, axis=0)[None])
        case "surest":
            scores = _stacked(views, "keypoint_scores")
            return np.asarray(pieces[scores.argmax(axis=0), np.arange(scores.shape[1])][None])


def _stacked(views: list[Detections], name: str) -> Any:
    return np.concatenate([getattr(view, name) for view in views])


def _together(objects: list[Detections], tiles: list[_Tile]) -> Detections:
    nothing = tiles[0].found[:0]
    ranked = [nothing, *sorted(objects, key=lambda found: -found.scores[0])]
    each = [found._parts() for found in ranked]
    return nothing._with(
        {record: np.concatenate([parts[record] for parts in each]) for record in each[0]},
        **{name: _stacked(ranked, name) for name in ("boxes", "scores", "labels")},
        names=[name for found in ranked for name in found.names],
        limits_hit=int(np.bitwise_or.reduce([tile.found.limits_hit for tile in tiles])),
    )
