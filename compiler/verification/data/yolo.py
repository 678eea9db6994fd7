"""A folder of YOLO labels: a text file for each picture, with a line for each object."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detc.compiler.spec.class_lists import read_class_names
from detc.compiler.spec.text import read_text
from detc.compiler.verification.data.coco import Annotation, Category, categories_of
from detc.runtime.errors import DetcError

_NAMES = "classes.txt"
# The corners of a rotated box may lie outside the picture, but not so far.
_FARTHEST = 2
_FILES_SAMPLED, _FEWEST_ROWS = 100, 5
_VISIBILITIES = (0, 1, 2)
_OF_A_TRIANGLE = 6
_OF_FOUR_CORNERS = (8, 9)  # with or without a score
_SLACK, _MOST = 0.02, 0.9


@dataclass(frozen=True)
class _Layout:
    """Of a row with more numbers than a box has."""

    starts_with_a_box: bool
    ends_with_a_track: bool


class YoloLabels:
    """A picture without a file has no objects, as in training."""

    def __init__(self, folder: Path) -> None:
        self.path = folder
        self._files: dict[str, list[Path]] = defaultdict(list)
        for file in sorted(folder.rglob("*.txt")):
            self._files[file.stem].append(file)
        if not self._files:
            raise DetcError(f"{folder} has no .txt file: give a COCO file, or YOLO's labels")
        self._names = read_class_names(folder / _NAMES) if (folder / _NAMES).is_file() else []

    def categories_for(self, class_names: Sequence[str], first_label: int) -> list[Category]:
        """YOLO's labels count from the first class that is no background."""
        names = self._names or class_names[first_label:]
        return [Category(id=number, name=name) for number, name in enumerate(names)]

    def category_ids(self, class_names: Sequence[str], first_label: int) -> dict[int, int]:
        by_name = categories_of(class_names, self.categories_for(class_names, first_label))
        return by_name or {n: n - first_label for n in range(first_label, len(class_names))}

    def lists(self, picture: Path) -> bool:
        return picture.stem in self._files

    def objects(
        self, picture: Path, size: tuple[int, int], *, has_keypoints: bool
    ) -> list[Annotation]:
        found = self._files.get(picture.stem, [])
        if len(found) > 1:
            found = [file for file in found if file.parent.name == picture.parent.name] or found
        if len(found) > 1:
            raise DetcError(f"{self.path} has {len(found)} files named {picture.stem}.txt")
        lines = enumerate(read_text(found[0]).split("\n") if found else [], 1)
        rows = self._sample
        layout = _Layout(_start_with_boxes(rows, has_keypoints), _end_with_tracks(rows))
        return [
            _object(line, f"line {number} of {found[0]}", size, layout)
            for number, line in lines
            if line.strip()
        ]

    @cached_property
    def _sample(self) -> list[list[float]]:
        """Rows of the whole folder, without their labels. A bad one is reported when it is used."""
        every, rows = [file for same in self._files.values() for file in same], []
        for file in every[:: 1 + len(every) // _FILES_SAMPLED]:
            with suppress(DetcError, ValueError):
                lines = map(str.split, read_text(file).split("\n"))
                rows += [list(map(float, words[1:])) for words in lines if len(words) > 4]
        return rows


def _end_with_tracks(rows: list[list[float]]) -> bool:
    lasts = [row[-1] for row in rows]
    return all(last.is_integer() for last in lasts) and max(lasts, default=0) > 1


def _start_with_boxes(rows: list[list[float]], has_keypoints: bool) -> bool:
    """One long row could be a polygon, or a box and more. A folder of them tells which."""
    long_rows = [row for row in rows if len(row) >= _OF_A_TRIANGLE]
    if has_keypoints or len(set(map(len, long_rows))) != 1:
        return has_keypoints
    table = np.array(long_rows)
    length, after = table.shape[1], table[:, 4:]
    if length == _OF_A_TRIANGLE and (table[:, -1] % 1 == 0).all():
        return True  # with a score and a track's id
    if after.shape[1] % 3 == 0 and np.isin(after[:, 2::3], _VISIBILITIES).all():
        return True
    is_telling = (len(table) >= _FEWEST_ROWS or length % 2 == 1) and length not in _OF_FOUR_CORNERS
    return is_telling and any(_are_keypoints(table[:, :4], after, values) for values in (2, 3))


def _are_keypoints(boxes: NDArray[np.float64], after: NDArray[np.float64], values: int) -> bool:
    """Those lie in their boxes, which lie in the picture. Hidden ones are at 0."""
    points = after[:, : after.shape[1] // values * values].reshape(len(after), -1, values)[..., :2]
    centres, halves = boxes[:, None, :2], boxes[:, None, 2:] / 2
    is_inside = (abs(points - centres) <= halves + _SLACK).all(axis=2) | ~points.any(axis=2)
    is_in_the_picture = (abs(centres - 0.5) + halves <= 0.5 + _SLACK).all()
    return bool(points.size and is_in_the_picture and is_inside.mean() >= _MOST)


def _object(line: str, where: str, size: tuple[int, int], layout: _Layout) -> Annotation:
    """A centre and a size, with any score or keypoints after them. Or else a polygon's corners."""
    try:
        label, *numbers = map(float, line.split())
    except ValueError:
        raise DetcError(f"{where} is not a label and then numbers with decimal points") from None
    if len(numbers) < 4 or not label.is_integer() or label < 0:
        raise DetcError(f"{where} is not a label, a centre and a size")
    if len(numbers) < _OF_A_TRIANGLE or layout.starts_with_a_box:
        x, y, width, height = numbers[:4]
        xs, ys = [x - width / 2, x + width / 2], [y - height / 2, y + height / 2]
    else:
        numbers = numbers[:-1] if layout.ends_with_a_track else numbers
        xs, ys = numbers[0 : len(numbers) // 2 * 2 : 2], numbers[1::2]
    if not all(math.isfinite(share) and abs(share) <= _FARTHEST for share in (*xs, *ys)):
        raise DetcError(f"{where} is not in fractions of the picture: is it in pixels?")
    left, top = min(xs) * size[1], min(ys) * size[0]
    box = (left, top, max(xs) * size[1] - left, max(ys) * size[0] - top)
    return Annotation(image_id=0, category_id=int(label), bbox=box)
