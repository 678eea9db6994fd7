"""Runs each model, as it is, over the same labelled pictures."""

import importlib.util
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detc.compiler.choosing import curves
from detc.compiler.verification.data.dataset import Dataset, Labels
from detc.compiler.verification.data.loading import Loader
from detc.compiler.verification.evaluation.accuracy import Accuracy
from detc.runtime.jobs.finder import Finder
from detc.runtime.jobs.session import Session
from detc.runtime.model.backends import place_of
from detc.runtime.model.stored import StoredModel, read_model
from detc.runtime.pictures.loading import Pixels
from detc.runtime.runners.options import Options
from detc.runtime.system.progress import announce

_TIMED_PICTURES, _FEWEST_ROUNDS, _MOST_ROUNDS, _TIMING_SECONDS = 8, 3, 15, 10
_PAUSE = 0.05
"""In seconds: lets one model's threads stop spinning before the next one's turn."""


@dataclass
class Measured:
    name: str
    backend: str
    megabytes: float
    lowest_score: float
    """The threshold that it was compiled with."""
    ap: float
    jackknifed: NDArray[np.float64]
    curve: list[curves.Point]
    pictures: int
    limits_hit: int
    notes: list[str]
    milliseconds: float | None = None
    """For a picture, from its pixels to its detections. A simulator has none."""

    @property
    def best(self) -> curves.Point | None:
        return max(self.curve, key=lambda point: point.f1, default=None)


@dataclass
class _Contender:
    finder: Finder
    is_simulated: bool
    samples: list[Pixels] = field(default_factory=list)

    def seconds_for_a_picture(self) -> float:
        """Of a full batch."""
        batch = self.finder.pictures_at_once
        time.sleep(_PAUSE)
        start = time.perf_counter()
        for pixels in self.samples:
            self.finder([self.finder.prepare(pixels) for _ in range(batch)])
        return (time.perf_counter() - start) / len(self.samples) / batch


def measure(
    paths: Sequence[Path], dataset: Dataset, labels: Labels, backend: str | None, options: Options
) -> list[Measured]:
    models = list(map(read_model, paths))  # a bad file is found before the long work
    contenders = [_contender(model, dataset, backend, options) for model in models]
    each = zip(paths, models, contenders, strict=True)
    results = [_measured(str(path), model, timing, dataset, labels) for path, model, timing in each]
    timed = [pair for pair in zip(contenders, results, strict=True) if not pair[0].is_simulated]
    for (_, result), seconds in zip(timed, _in_turns([timing for timing, _ in timed]), strict=True):
        result.milliseconds = 1000 * seconds
    return results


def _contender(
    model: StoredModel, dataset: Dataset, backend: str | None, options: Options
) -> _Contender:
    """A model for a CPU runs on the runtime that it was written for, if that is installed."""
    about = model.metadata
    if about.device == "cpu" and about.backend and importlib.util.find_spec(about.backend):
        backend = backend or about.backend
    options = replace(options, simulate=options.simulate and about.device == "npu")
    return _Contender(Finder(Session(model, backend, options), dataset.fit), options.simulate)


def _measured(
    name: str, model: StoredModel, contender: _Contender, dataset: Dataset, labels: Labels
) -> Measured:
    about, finder, limits_hit = model.metadata, contender.finder, 0
    accuracy, pictures = Accuracy(labels, about, None), Loader(dataset, about, f"{name}, picture")
    for picture in pictures:
        (found,) = finder([picture.fitted])
        accuracy.add(Path(picture.name), picture.fitted.original, {"compiled": found})
        limits_hit |= found.limits_hit
        if len(contender.samples) < _TIMED_PICTURES:
            contender.samples.append(picture.original)
    announce("Computing average precision")
    evaluation = accuracy.matched_boxes("compiled")
    stored = (
        (model.data, model.built_parts.before, model.built_parts.after)
        if model.built_parts
        else (model.data,)
    )
    return Measured(
        name=name,
        backend=place_of(finder.session.backend, simulated=contender.is_simulated),
        megabytes=sum(map(len, stored)) / 1e6,
        lowest_score=about.threshold,
        ap=curves.average_precision(evaluation),
        jackknifed=curves.jackknife(evaluation),
        curve=curves.curve(evaluation, about.threshold),
        pictures=len(evaluation.params.imgIds),
        limits_hit=limits_hit,
        notes=[*accuracy.notes(), *(f"skipped {reason}" for reason in pictures.skipped)],
    )


def _in_turns(contenders: Sequence[_Contender]) -> list[float]:
    """Each one's median, so that a machine's moods fall on all alike."""
    rounds: list[list[float]] = []
    until = time.monotonic() + _TIMING_SECONDS
    while len(rounds) < _FEWEST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.monotonic() < until):
        announce("Timing")
        rounds.append([each.seconds_for_a_picture() for each in contenders])
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]
