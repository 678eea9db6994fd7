"""Runs a detector over files as a stream, so that any number of them takes the same memory."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detc.runtime.errors import DetcError, UnreadablePicture
from detc.runtime.jobs.finder import Finder, in_rgb
from detc.runtime.jobs.session import Session
from detc.runtime.model.contract import OVERLAP
from detc.runtime.pictures.inputs import Fit, Fitted
from detc.runtime.pictures.loading import Pixels, count_pages, load_picture
from detc.runtime.pictures.signatures import signed_png
from detc.runtime.pictures.video import Frame, read_frames
from detc.runtime.results.coco import Record, image_id, records
from detc.runtime.results.detections import Detections
from detc.runtime.results.drawing import draw
from detc.runtime.results.outlines import polygon_of
from detc.runtime.results.rows import as_rows
from detc.runtime.system.listing import is_video
from detc.runtime.system.threads import mapped, prefetched

_DECODERS, _LANES = 2, 2
_MANY_PICTURES = 8


@dataclass(frozen=True)
class Outcome:
    """A picture's ends as plain data, so that it is cheap to send between machines."""

    path: Path
    problem: str | None = None
    """Why the picture could not be used, or where a video stopped."""
    frame: int | None = None
    """From 0, in a video or a file of several pages."""
    frames: int | None = None
    seconds: float | None = None
    size: tuple[int, int] = (0, 0)
    fitted: bool = False
    is_tiled: bool = False
    """Whether `auto` chose tiles for it."""
    shrunk_by: float = 1
    warnings: list[str] = field(default_factory=list)
    limits_hit: int = 0
    detections: list[dict[str, Any]] = field(default_factory=list)
    coco: list[Record] = field(default_factory=list)
    polygons: list[list[list[int]]] = field(default_factory=list)
    """Round each mask, if they were asked for."""
    drawing: bytes | None = None
    """A PNG."""
    pixels: Pixels | None = None
    """A video's frame: as it was decoded, and at the end as it was drawn."""
    pixel_shape: Fraction = Fraction(1)

    @property
    def error(self) -> str | None:
        return self.problem and str(UnreadablePicture(self.path, self.problem))


@dataclass(frozen=True)
class Work:
    session: Session
    fit: Fit
    as_coco: bool = False
    drawn: bool = False
    overlap: float = OVERLAP
    threshold: float | None = None
    iou: float | None = None
    outlined: bool = False

    @cached_property
    def finder(self) -> Finder:
        return Finder(
            self.session, self.fit, self.overlap, self.threshold, enlarges_masks=False, iou=self.iou
        )

    def __call__(self, paths: Iterable[Path]) -> Iterator[Outcome]:
        """One for each picture, page and frame, in order. A bad file spoils only its own."""
        size = self.finder.pictures_at_once
        # Tiles are for pictures so large that only one should be in memory.
        depth = 0 if self.fit == "tile" else size + _DECODERS
        pending = prefetched((item for path in paths for item in self._items(path)), depth)
        loaded = mapped(self._load, pending, depth, _DECODERS)
        batches = iter(lambda: list(itertools.islice(loaded, size)), [])
        lanes = self.session.lanes
        done = map(self._run, batches) if lanes == 1 else mapped(self._run, batches, lanes, lanes)
        for outcomes in done:
            yield from outcomes

    def _run(self, batch: list[tuple[Outcome, Fitted | None]]) -> list[Outcome]:
        good = [fitted for _, fitted in batch if fitted]
        found = iter(self.finder(good) if good else ())
        return [self._outcome(item, next(found)) if fitted else item for item, fitted in batch]

    def live(self, frames: Iterable[Frame], path: Path) -> Iterator[Outcome]:
        """One at a time, since a frame that waits for a batch or in a queue grows stale."""
        try:
            for frame in frames:
                yield from self._run([self._load(_of_a_frame(path, frame))])
        except UnreadablePicture as error:
            yield Outcome(path, error.reason)

    def by_file(self, paths: Iterable[Path]) -> list[list[Outcome]]:
        """For pictures, with their pages together."""
        files: list[list[Outcome]] = []
        for outcome in self(paths):
            if not outcome.frame:
                files.append([])
            files[-1].append(outcome)
        return files

    def _items(self, path: Path) -> Iterator[Outcome]:
        """A video can only be decoded in order, so its frames come with their pixels."""
        if not is_video(path):
            pages = count_pages(path, self.session.metadata.input.channels)
            numbers = range(pages) if pages > 1 else [None]
            yield from (Outcome(path, frame=number, frames=pages) for number in numbers)
            return
        try:
            for frame in read_frames(path, self.session.metadata.input):
                yield _of_a_frame(path, frame)
        except DetcError as error:
            yield Outcome(path, _reason(error))

    def _load(self, item: Outcome) -> tuple[Outcome, Fitted | None]:
        if item.problem:
            return item, None
        pixels, channels = item.pixels, self.session.metadata.input.channels
        try:
            if pixels is None:
                pixels = load_picture(item.path, channels, item.warnings.append, item.frame or 0)
            fitted = self.finder.prepare(pixels)
        except DetcError as error:
            return replace(item, problem=_reason(error), pixels=None), None
        loaded = replace(
            item,
            size=fitted.original,
            fitted=fitted.changed,
            is_tiled=fitted.closer is not None,
            shrunk_by=max(np.divide(fitted.original, fitted.content)),
            pixels=pixels if self.drawn else None,
        )
        return loaded, fitted

    def _outcome(self, item: Outcome, found: Detections) -> Outcome:
        outlined = range(len(found)) if self.outlined and found.masks is not None else ()
        item = replace(
            item,
            polygons=[polygon_of(found, row).tolist() for row in outlined],
            limits_hit=found.limits_hit,
            detections=as_rows(found),
            coco=list(records(found, image_id(item.path))) if self.as_coco else [],
        )
        if item.pixels is None:
            return item
        image = draw(in_rgb(item.pixels, self.session.metadata), found)
        if is_video(item.path):
            return replace(item, pixels=np.asarray(image))
        return replace(item, pixels=None, drawing=signed_png(image))


def lanes_for(paths: list[Path], fit: Fit) -> int:
    """One picture cannot keep all cores busy. But with few, a second lane would mostly wait."""
    is_long = len(paths) >= _MANY_PICTURES or any(map(is_video, paths))
    return _LANES if is_long and fit != "tile" else 1


def _of_a_frame(path: Path, frame: Frame) -> Outcome:
    return Outcome(
        path,
        frame=frame.number,
        frames=frame.total,
        seconds=frame.seconds,
        pixels=frame.pixels,
        pixel_shape=frame.pixel_shape,
    )


def _reason(error: DetcError) -> str:
    return error.reason if isinstance(error, UnreadablePicture) else str(error)
