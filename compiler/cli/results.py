"""The lists and tables that `run` writes. Each is well formed, whatever stops the run."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detc.compiler.cli import terminal
from detc.runtime.errors import DetcError
from detc.runtime.model import contract
from detc.runtime.system import files
from detc.runtime.system.listing import is_video

if TYPE_CHECKING:
    from detc.compiler.verification.data.coco import Annotations
    from detc.runtime.jobs.folders import Outcome
    from detc.runtime.model.metadata import Metadata

Names = dict[Path, Path]
"""What each file goes by."""
Sink = Callable[["Outcome"], object]
Writing = Callable[[Path, bytes, bytes], AbstractContextManager[files.Write]]
"""`files.replacing` or `files.growing`."""

_CSV_COLUMNS = ("picture", "frame", "seconds", "label", "name", "score", "x1", "y1", "x2", "y2")
_CSV_ROTATED_COLUMNS = ("cx", "cy", "width", "height", "angle")
_CSV_KEYS = {"labels": ("label", "name"), "scores": ("score",), "symbols": ("text",)}
_MOST_CSV_VALUES = 16
_Cell = tuple[str | None, str, int | None]
"""A stage, a key of its results, and a place in that key's list."""
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def json_list(write: Callable[[str], object]) -> Iterator[Callable[[Any], None]]:
    """Writes each item as it comes, on a line of its own."""
    empty = True

    def add(item: Any) -> None:
        nonlocal empty
        write(f"{'[' if empty else ','}{terminal.to_json(item)}\n")
        empty = False

    try:
        yield add
    finally:
        write("[]\n" if empty else "]\n")


@contextmanager
def coco_file(
    path: Path, writing: Writing, ids: dict[Path, int | str], categories: dict[int, int] | None
) -> Iterator[Sink]:
    """A picture with no id is left out, as is a class with no category."""
    owners: dict[object, Path] = {}
    for picture, its_id in ids.items():
        if (other := owners.setdefault(its_id, picture)) != picture:
            raise DetcError(f"{other} and {picture} would share one `image_id`: rename one")
    unmatched: Counter[str] = Counter()
    commas = itertools.chain([""], itertools.repeat(","))

    def records(outcome: Outcome) -> Iterator[dict[str, Any]]:
        if (its_id := ids.get(outcome.path)) is None:
            return
        if categories is None:
            its_id = its_id if outcome.frame is None else f"{its_id}#{outcome.frame}"
        elif outcome.frame:  # annotations have one id for a file
            if outcome.frame == 1:
                terminal.complain(f"warning: {path} has only the first page of {outcome.path}")
            return
        for record, row in zip(outcome.coco, outcome.detections, strict=True):
            category = row["label"] if categories is None else categories.get(row["label"])
            if category is None:
                unmatched[row["name"]] += 1
            else:
                yield record | {"image_id": its_id, "category_id": category}

    def save(outcome: Outcome) -> None:
        lines = (f"{next(commas)}{terminal.to_json(record)}\n" for record in records(outcome))
        write("".join(lines).encode())

    with writing(path, b"[", b"]\n") as write:
        yield save
    for name, count in unmatched.items():
        terminal.complain(
            f"warning: no category is `{name}`, so {path} leaves out {count} of those"
        )


def annotated_ids(annotations: Annotations, names: Names) -> dict[Path, int | str]:
    images = {path: annotations.find(path) for path in names if not is_video(path)}
    listed = {path: image for path, image in images.items() if image is not None}
    # Of several pictures with one name, an entry means the one in its folder.
    owners = {image.id: path for path, image in listed.items() if image.shares_folder_with(path)}
    ids = {path: image.id for path, image in listed.items() if owners.get(image.id, path) == path}
    if not ids:
        raise DetcError(f"{annotations.path} lists none of these pictures by `file_name`")
    if unlisted := len(names) - len(ids):
        terminal.complain(f"warning: `--coco` leaves out {unlisted} that {annotations.path} lacks")
    return ids


def category_ids(annotations: Annotations, model: Metadata) -> dict[int, int]:
    known = {category.id for category in annotations.categories}
    if not {category.name for category in annotations.categories} & set(model.class_names):
        terminal.complain(f"warning: no category of {annotations.path} has a class's exact name")
    ids = annotations.category_ids(model.class_names)
    return {label: category for label, category in ids.items() if category in known}


@contextmanager
def csv_file(
    path: Path, writing: Writing, shown: dict[Path, Path], model: Metadata
) -> Iterator[Sink]:
    def save(outcome: Outcome) -> None:
        place = (_as_text(shown[outcome.path].as_posix()), outcome.frame, outcome.seconds)
        rows = [
            (
                *place,
                *_csv_cells(row),
                *(_cell(row, *at) for at in further.values()),
                outcome.limits_hit,
            )
            for row in outcome.detections
        ]
        write(_csv_lines(rows))

    rotated = _CSV_ROTATED_COLUMNS if model.gives(contract.ROTATED_BOXES) else ()
    further = dict(_further_columns(model))
    header = _csv_lines([(*_CSV_COLUMNS, *rotated, *further, contract.LIMITS_HIT)])
    with writing(path, codecs.BOM_UTF8 + header, b"") as write:  # by which Excel knows UTF-8
        yield save


def _further_columns(model: Metadata) -> Iterator[tuple[str, _Cell]]:
    """By their headings. Masks, keypoints, vectors and long lists fit no table."""
    for record in model.carried:
        start = f"{record.stage}_" if record.stage else ""
        for key in _CSV_KEYS.get(record.field, ()):
            yield f"{start}{key}", (record.stage, key, None)
        if record.field == "values" and record.shape[0] <= _MOST_CSV_VALUES:
            for number in range(record.shape[0]):
                yield f"{start}value_{number}", (record.stage, "values", number)


def _cell(row: dict[str, Any], stage: str | None, key: str, number: int | None) -> object:
    """Empty where the stage did not run."""
    if (owner := row["stages"][stage] if stage else row) is None:
        return ""
    value = owner[key] if number is None else owner[key][number]
    return _as_text(value) if isinstance(value, str) else round(value, 6)


def _csv_lines(rows: Sequence[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode("utf-8", "backslashreplace")


def _csv_cells(row: dict[str, Any]) -> list[object]:
    corners = (round(side, 2) for side in row["box"])
    rotated = (round(number, 4) for number in row.get("rotated_box", ()))
    return [row["label"], _as_text(row["name"]), round(row["score"], 6), *corners, *rotated]


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip(" ").startswith(_STARTS_A_FORMULA) else cell
