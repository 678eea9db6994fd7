"""Runs a detector over files as a stream, so that any number of them takes the same memory."""

import io
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from detc.runtime.coco import Record, image_id, records
from detc.runtime.detections import Detections
from detc.runtime.drawing import draw
from detc.runtime.errors import DetcError, UnreadablePicture
from detc.runtime.inputs import Fitted, fit_picture
from detc.runtime.metadata import FixedFit
from detc.runtime.pictures import Pixels, load_picture
from detc.runtime.session import Session

T = TypeVar("T")
R = TypeVar("R")
_DECODERS = 2


@dataclass(frozen=True)
class Outcome:
    """Plain data and no pixels, so that it is cheap to send between machines."""

    path: Path
    problem: str | None = None
    """Why the picture could not be used."""
    fitted: bool = False
    limits_hit: int = 0
    detections: list[dict[str, Any]] = field(default_factory=list)
    coco: list[Record] = field(default_factory=list)
    drawing: bytes | None = None

    @property
    def error(self) -> str | None:
        return self.problem and str(UnreadablePicture(self.path, self.problem))


@dataclass(frozen=True)
class Work:
    session: Session
    fit: FixedFit
    as_coco: bool = False
    drawn: bool = False

    def __call__(self, paths: Iterable[Path]) -> Iterator[Outcome]:
        """One outcome for each path, in order. A bad file spoils only its own."""
        size = self.session.metadata.input.batch
        loaded = _ahead(self._load, paths, depth=size + _DECODERS)
        while batch := list(itertools.islice(loaded, size)):
            good = [item[2] for item in batch if not isinstance(item, Outcome)]
            found = iter(self.session.detect(good) if good else ())
            for item in batch:
                yield item if isinstance(item, Outcome) else self._outcome(*item, next(found))

    def _load(self, path: Path) -> tuple[Path, Pixels, Fitted] | Outcome:
        input_format = self.session.metadata.input
        try:
            pixels = load_picture(path, input_format.channels)
            return path, pixels, fit_picture(pixels, input_format, self.fit)
        except UnreadablePicture as error:
            return Outcome(path, error.reason)
        except DetcError as error:
            return Outcome(path, str(error))

    def _outcome(self, path: Path, pixels: Pixels, fitted: Fitted, found: Detections) -> Outcome:
        return Outcome(
            path,
            fitted=fitted.changed,
            limits_hit=found.limits_hit,
            detections=_rows(found),
            coco=list(records(found, image_id(path))) if self.as_coco else [],
            drawing=_png(pixels, found) if self.drawn else None,
        )


def _ahead(function: Callable[[T], R], items: Iterable[T], depth: int) -> Iterator[R]:
    """`map`, with threads at most `depth` items ahead, so that decoding overlaps inference."""
    with ThreadPoolExecutor(_DECODERS) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _rows(found: Detections) -> list[dict[str, Any]]:
    columns = {
        "label": found.labels.tolist(),
        "name": found.names,
        "score": found.scores.tolist(),
        "box": found.boxes.tolist(),
    }
    if found.keypoints is not None and found.keypoint_scores is not None:
        columns["keypoints"] = found.keypoints.tolist()
        columns["keypoint_scores"] = found.keypoint_scores.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _png(pixels: Pixels, found: Detections) -> bytes:
    encoded = io.BytesIO()
    draw(pixels, found).save(encoded, "PNG", compress_level=3)
    return encoded.getvalue()
