"""The folders that `run` fills, with a file for each picture: YOLO's labels, and drawings."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detc.compiler.cli import terminal
from detc.compiler.cli.results import Names, Sink
from detc.compiler.common import overwriting
from detc.runtime.errors import DetcError
from detc.runtime.system import files
from detc.runtime.system.listing import is_video

if TYPE_CHECKING:
    from detc.runtime.jobs.folders import Outcome
    from detc.runtime.model.metadata import Metadata

_YOLO_CLASSES = "classes"
_FEWEST_CORNERS = 3
_PAGE = re.compile(r"#\d{6,}$")


@contextmanager
def yolo_labels(folder: Path, names: Names, model: Metadata, *, force: bool) -> Iterator[Sink]:
    stems, first = _stems(folder, names, taken={_YOLO_CLASSES}), model.first_label
    classes = "".join(f"{' '.join(name.splitlines())}\n" for name in model.class_names[first:])
    left_out: Counter[str] = Counter()

    def lines(outcome: Outcome) -> Iterator[str]:
        for row, polygon in itertools.zip_longest(outcome.detections, outcome.polygons):
            if row["label"] < first:
                left_out[f"`{row['name']}` is no class to YOLO"] += 1
            elif polygon is not None and len(polygon) < _FEWEST_CORNERS:
                left_out["an empty or thin mask makes no polygon"] += 1
            else:
                shares = _yolo_shares(row, polygon, outcome.size, model.has_keypoint_scores)
                yield f"{row['label'] - first} {' '.join(f'{share:.6f}' for share in shares)}\n"

    with _label_writer(has_labels=any(_existing(stems, ".txt")), force=force) as write:
        write(folder / f"{_YOLO_CLASSES}.txt", classes)
        yield lambda outcome: write(_file(stems, outcome, ".txt"), "".join(lines(outcome)))
    for reason, count in left_out.items():
        terminal.complain(f"warning: {reason}, so {folder} leaves out {count}")


@contextmanager
def _label_writer(*, has_labels: bool, force: bool) -> Iterator[Callable[[Path, str], None]]:
    """Someone's own labels get none of ours among them, so ours wait until no file has differed."""
    waiting: dict[Path, bytes] = {}

    def write(path: Path, text: str) -> None:
        data = text.encode()
        if path.exists():  # the folder has been found writable already
            overwriting.require_free(path, overwriting.same_as(data), force=force)
        if has_labels and not force:
            waiting[path] = data
        else:
            files.write_atomically(path, data)

    yield write
    for path, data in waiting.items():
        files.write_atomically(path, data)


def _yolo_shares(
    row: dict[str, Any], polygon: list[list[int]] | None, size: tuple[int, int], scored: bool
) -> list[float]:
    import numpy as np

    from detc.runtime.results.boxes import Rotated

    if polygon is not None:
        place = np.divide(polygon, size[::-1])
    elif "rotated_box" in row:  # its four corners, which clipping would leave no rectangle
        place = Rotated(np.array([row["rotated_box"]])).corners / size[::-1]
    else:
        low, high = (np.reshape(row["box"], (2, 2)) / size[::-1]).clip(0, 1)
        place = np.array([(low + high) / 2, high - low])
    points = np.reshape(row.get("keypoints", []), (-1, 3))[:, :2] / size[::-1]
    if scored:
        points = np.c_[points, row["keypoint_scores"]]
    return [*place.ravel(), *points.clip(0, 1).ravel()]


@contextmanager
def drawings(folder: Path, names: Names, *, force: bool, is_live: bool = False) -> Iterator[Sink]:
    from detc.runtime.pictures.recording import writing_video
    from detc.runtime.results.fonts import can_draw

    holders = {files.real(parent) for parent in {path.parent for path in names}}
    if not is_live and files.real(folder) in holders:
        raise DetcError(f"{folder} holds the pictures themselves: draw into another folder")
    stems, pictures = _stems(folder, names, taken=set()), set(map(files.real, names))
    of_videos = {path: stem for path, stem in stems.items() if is_video(path)}
    of_pictures = {path: stem for path, stem in stems.items() if not is_video(path)}
    for path in (*_existing(of_videos, ".mp4"), *_existing(of_pictures, ".png")):
        if not is_live and files.real(path) in pictures:
            raise DetcError(f"{files.real(path)} is one of the pictures: draw into another folder")
        overwriting.require_free(path, overwriting.DRAWING, force=force)
    writers: dict[Path, Callable[..., None]] = {}
    illegible: set[str] = set()

    def save(outcome: Outcome) -> None:
        illegible.update(row["name"] for row in outcome.detections if not can_draw(row["name"]))
        if outcome.drawing:
            files.write_atomically(_file(stems, outcome, ".png"), outcome.drawing)
            return
        if outcome.path not in writers:
            video.close()
            writers.clear()
            path = Path(f"{stems[outcome.path]}.mp4")
            writing = writing_video(path, outcome.pixel_shape, is_live=is_live)
            writers[outcome.path] = video.enter_context(writing)
        writers[outcome.path](outcome.pixels, outcome.seconds)

    with ExitStack() as video:
        yield save
    if illegible:
        terminal.complain(
            f"warning: no font here has the letters of `{min(illegible)}`, so such names are drawn "
            "as their labels and codes: install Noto Sans CJK, or GNU Unifont"
        )


def unused_for_a_stream(folder: Path, names: Names) -> Names:
    """What an earlier run saw of a stream cannot be made again, so it keeps its name."""
    taken = {_PAGE.sub("", path.stem).casefold() for path in folder.glob("*")}
    return {path: Path(stem.name) for path, stem in _stems(folder, names, taken).items()}


def _existing(stems: dict[Path, Path], suffix: str) -> Iterator[Path]:
    """Those that the run may write. How many frames or pages there are is not known yet."""
    wanted = {str(stem).casefold() for stem in stems.values()}
    for folder in sorted({stem.parent for stem in stems.values()}):
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            stem = str(path.with_suffix("")).casefold()
            if path.suffix.lower() == suffix and wanted & {stem, _PAGE.sub("", stem)}:
                yield path


def _stems(folder: Path, names: Names, taken: set[str]) -> dict[Path, Path]:
    """Each file's own name with no suffix, numbered where two share one."""
    stems = {}
    for path, name in names.items():
        stem, number = name.with_suffix("").as_posix(), 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{name.with_suffix('').as_posix()}-{number}"
        taken.add(stem.casefold())
        stems[path] = folder / stem
    return stems


def _file(stems: dict[Path, Path], outcome: Outcome, suffix: str) -> Path:
    page = "" if outcome.frame is None else f"#{outcome.frame:06}"
    return Path(f"{stems[outcome.path]}{page}{suffix}")
