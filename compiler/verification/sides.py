"""Runs the compiled model and the reference over the same pictures."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from detc.compiler.frontends.interface import Translation
from detc.compiler.reference import Trace
from detc.compiler.reference.frames import picture_in
from detc.compiler.verification.comparing.comparison import Comparison
from detc.compiler.verification.comparing.detections import as_detections
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.data.loading import LoadedPicture
from detc.compiler.verification.measures.tolerances import tolerances_of
from detc.runtime.jobs.scale import detect_closer
from detc.runtime.jobs.tiles import Detect, detect_in_tiles
from detc.runtime.model import contract
from detc.runtime.model.contract import OVERLAP
from detc.runtime.pictures.inputs import Fit, Fitted, Tensors, pack
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.detections import Detections, canonical, restore, unpack


@dataclass(frozen=True)
class Compared:
    """One input of the model: a fitted picture, or a tile."""

    name: str
    pixels: Pixels
    comparison: Comparison
    breaches: list[str]
    """Of the outputs' contract, whatever the precision."""


@dataclass(frozen=True)
class Answers:
    """What each side found in one picture, in the picture's own pixels."""

    picture: LoadedPicture
    ours: Detections
    theirs: Detections
    trace: Trace | None
    """The reference's, unless the picture was cut into tiles."""


Watcher = Callable[[Compared], None]


class Sides:
    def __init__(self, wanted: Translation, model: ModelUnderTest) -> None:
        self.wanted, self._model = wanted, model
        self.metadata, self.backend = model.metadata, model.backend
        self.is_an_engine, self.options = model.is_an_engine, model.options
        geometry, given = wanted.program.geometry, wanted.spec.settings.verify
        region = geometry.region
        coarseness, side = region.width / geometry.extent[1], min(region.height, region.width)
        self.allowed = tolerances_of(given, self.metadata.precision, coarseness, side)

    def run(
        self, pictures: Iterable[LoadedPicture], fit: Fit, on_each: Watcher
    ) -> Iterator[Answers]:
        """`on_each` sees every input, before the answers for its picture come."""
        if fit == "tile":
            return (self._in_tiles(picture, on_each) for picture in pictures)
        return self._whole(iter(pictures), on_each)

    def _whole(self, pictures: Iterator[LoadedPicture], on_each: Watcher) -> Iterator[Answers]:
        while batch := list(itertools.islice(pictures, self.metadata.input.batch)):
            inputs = self._compared([(each.name, each.fitted) for each in batch], on_each)
            for picture, comparison in zip(batch, inputs, strict=True):
                ours = restore(comparison.found, picture.fitted)
                theirs = restore(self.as_detections(comparison.trace), picture.fitted)
                answers = Answers(picture, ours, theirs, comparison.trace)
                yield answers if picture.fitted.closer is None else self._closer(answers)

    def as_detections(self, trace: Trace) -> Detections:
        return as_detections(trace, self.metadata.class_names, self.metadata.masks)

    def _in_tiles(self, picture: LoadedPicture, on_each: Watcher) -> Answers:
        """Each side's tiles are merged as `run` merges them."""
        merged = partial(detect_in_tiles, picture.original, self.metadata.input, OVERLAP)
        ours, theirs = self._detectors(picture, on_each)
        return Answers(picture, merged(ours), merged(theirs), None)

    def _closer(self, whole: Answers) -> Answers:
        """As `run` would answer. The picture has been compared once, which is what counts."""
        fitted, (ours, theirs) = (
            whole.picture.fitted,
            self._detectors(whole.picture, lambda _: None),
        )
        return replace(
            whole,
            ours=detect_closer(fitted, self.metadata, ours),
            theirs=detect_closer(fitted, self.metadata, theirs),
        )

    def _detectors(self, picture: LoadedPicture, on_each: Watcher) -> tuple[Detect, Detect]:
        """For tiles: the compiled model, and then the reference's answers to the same ones."""
        theirs: list[list[Detections]] = []
        names = (f"{picture.name}, tile {number}" for number in itertools.count())

        def ours(tiles: list[Fitted]) -> list[Detections]:
            compared = list(self._compared([(next(names), tile) for tile in tiles], on_each))
            theirs.append([self.as_detections(each.trace) for each in compared])
            return [restore(each.found, tile) for each, tile in zip(compared, tiles, strict=True)]

        def recorded(tiles: list[Fitted]) -> list[Detections]:
            return list(map(restore, theirs.pop(0), tiles))

        return ours, recorded

    def _compared(self, batch: list[tuple[str, Fitted]], on_each: Watcher) -> Iterator[Comparison]:
        program, reference = self.wanted.program, self.wanted.reference
        feeds = pack([fitted for _, fitted in batch], self.metadata.input, program.controls)
        outputs = canonical(self._model.run(feeds))
        taps = cache(partial(self._model.taps, feeds))

        def taps_of(row: int) -> Tensors:
            return {name: tensor[row] for name, tensor in taps().items()}

        for row, (name, fitted) in enumerate(batch):
            pixels = self._as_seen(feeds[contract.IMAGES][row], fitted)
            trace, found = reference.run(pixels), unpack(outputs, row, self.metadata, fitted.size)
            tolerances, inner = self.allowed.distances, partial(taps_of, row)
            comparison = Comparison(program, reference, trace, found, tolerances, inner)
            breaches = [*_misplaced_rows(outputs, row), *_missing_parts(found, trace)]
            on_each(Compared(name, pixels, comparison, breaches))
            yield comparison

    def _as_seen(self, tensor: Pixels, fitted: Fitted) -> Pixels:
        """From the very tensor that the model got. Bytes that went in as floats are bytes again."""
        height, width = fitted.size
        pixels = picture_in(tensor, self.wanted.spec.settings.input)[:height, :width]
        if fitted.pixels.dtype == np.uint8 and pixels.dtype != np.uint8:
            pixels = np.rint(pixels * 255).clip(0, 255).astype(np.uint8)
        return np.ascontiguousarray(pixels)


def _misplaced_rows(outputs: Tensors, row: int) -> Iterator[str]:
    live = outputs[contract.COUNT][row, 0]
    for name, tensor in outputs.items():
        if name not in (contract.COUNT, contract.LIMITS_HIT) and tensor[row, live:].any():
            yield f"`{name}` is not zero past the count"
    if (np.diff(outputs[contract.SCORES][row, :live]) > 0).any():
        yield "the rows are not sorted by score"


def _missing_parts(found: Detections, trace: Trace) -> Iterator[str]:
    """What only one side gives cannot be compared, and so must not pass."""
    pairs = {"masks": (found.masks, trace.masks), "keypoints": (found.keypoints, trace.keypoints)}
    for name, (ours, theirs) in pairs.items():
        if (ours is None) != (theirs is None):
            yield f"only the {'reference' if ours is None else 'compiled model'} gives {name}"
