"""Runs both sides over a stream of pictures."""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from detc.compiler.common.quiet import quiet
from detc.compiler.frontends.interface import Translation
from detc.compiler.reference import Trace
from detc.compiler.reference.interface import DoesNotFit
from detc.compiler.verification.comparing.comparison import Comparison
from detc.compiler.verification.comparing.detections import as_detections
from detc.compiler.verification.compiled import identity, staleness
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.data.coco import Dataset
from detc.compiler.verification.evaluation import fitting
from detc.compiler.verification.evaluation.accuracy import Accuracy
from detc.compiler.verification.evaluation.saved import SavedPredictions
from detc.compiler.verification.measures.matching import match
from detc.compiler.verification.reporting.parts import Fitting, Padding
from detc.compiler.verification.reporting.report import Report, count
from detc.compiler.verification.tally import Tally
from detc.runtime import contract
from detc.runtime.detections import Detections, canonical, restore, unpack
from detc.runtime.errors import DetcError, UnreadablePicture
from detc.runtime.inputs import Fitted, Tensors, fit_for, fit_picture, pack
from detc.runtime.pictures import Pixels, load_picture
from detc.runtime.progress import announce
from detc.runtime.stored import StoredModel


@dataclass(frozen=True)
class _Loaded:
    name: str
    original: Pixels
    fitted: Fitted


def verify_model(
    wanted: Translation, model: StoredModel, dataset: Dataset, backend: str | None
) -> Report:
    identity.require_same_contract(wanted.program, model.metadata)
    announce("Loading the compiled model")
    with quiet():
        return _Verifier(wanted, ModelUnderTest(model, backend), dataset).run()


class _Verifier:
    def __init__(self, wanted: Translation, model: ModelUnderTest, dataset: Dataset) -> None:
        program, annotations = wanted.program, dataset.annotations
        self._wanted, self._program, self._reference = wanted, program, wanted.reference
        self._model, self._metadata = model, model.model.metadata
        self._pictures, self._fit = dataset.pictures, fit_for(self._metadata, dataset.fit)
        self._tally = Tally(wanted, model.backend, self._metadata.bounds)
        self._report = self._tally.report
        if dataset.omissions:
            self._report.note(dataset.omissions)
        self._report.padding = Padding() if program.geometry.resized is None else None
        self._accuracy = Accuracy(annotations, program.class_names) if annotations else None
        self._saved = dataset.predictions and SavedPredictions(
            program, wanted.spec.settings.verify, dataset.predictions, annotations
        )
        self._uncompared: list[str] = []

    def run(self) -> Report:
        report, loaded = self._report, self._load()
        if stale := staleness.differences(self._wanted, self._metadata):
            report.reasons.append(f"the model is stale: it was compiled with {'; '.join(stale)}")
        if self._model.simulated:
            report.notes.append("a GPU's fp16 rounding was simulated after each layer")
        while batch := list(itertools.islice(loaded, self._program.input.batch)):
            announce("Comparing picture", report.pictures + 1, len(self._pictures))
            self._compare_batch(batch)
        if report.skipped and not report.pictures:
            raise DetcError(f"none of the pictures could be read, such as {report.skipped[0]}")
        if self._accuracy:
            announce("Computing average precision")
            report.ap = self._accuracy.results(fitted=report.fitting is not None)
            if not any(ap.reference for ap in report.ap.values()):
                report.notes.append("an AP of 0 proves nothing: do the categories fit the classes?")
            report.notes += self._accuracy.notes()
        if self._uncompared:
            pictures = count(len(self._uncompared), "picture")
            report.doubts.append(
                f"the saved predictions were not checked on {pictures}, such as "
                f"{self._uncompared[0]}, whose size the network cannot take"
            )
        if self._saved and len(self._uncompared) < report.pictures:
            report.saved = self._saved.summary()
        return self._tally.conclude(self._saved.objection() if self._saved else None)

    def _load(self) -> Iterator[_Loaded]:
        frame = self._program.input
        for index, picture in enumerate(self._pictures):
            name = str(picture) if isinstance(picture, str | os.PathLike) else f"picture {index}"
            try:
                pixels = load_picture(picture, frame.channels, partial(self._warn, name))
                yield _Loaded(name, pixels, fit_picture(pixels, frame, self._fit))
            except UnreadablePicture as error:
                self._report.skipped.append(f"{name}: {error.reason}")
            except DetcError as error:
                self._report.skipped.append(f"{name}: {error}")

    def _warn(self, name: str, warning: str) -> None:
        """Once, with the first picture that it concerns."""
        if not any(note.endswith(warning) for note in self._report.notes):
            self._report.note(f"{name}: {warning}")

    def _compare_batch(self, batch: list[_Loaded]) -> None:
        feeds = pack([picture.fitted for picture in batch], self._program.input)
        outputs = canonical(self._model.run(feeds))
        taps = cache(partial(self._model.taps, feeds))

        def taps_of(row: int) -> Tensors:
            return {name: tensor[row] for name, tensor in taps().items()}

        for row, picture in enumerate(batch):
            pixels = picture.fitted.pixels
            comparison = Comparison(
                self._program,
                self._reference.name,
                self._reference.run(pixels),
                unpack(outputs, row, self._metadata, pixels.shape[:2]),
                self._report.tolerances,
                partial(taps_of, row),
            )
            self._tally.add(picture.name, pixels, comparison, _breaches(outputs, row))
            self._beyond_the_comparison(picture, comparison)

    def _beyond_the_comparison(self, picture: _Loaded, comparison: Comparison) -> None:
        trace, fitted, path = comparison.trace, picture.fitted, Path(picture.name)
        alone = trace
        if padding := self._report.padding:
            with suppress(DoesNotFit):
                alone = self._reference.run(fitted.pixels, alone=True)
                padding.detections += len(alone.rows)
                padding.unchanged += len(match(alone.rows, trace.rows, self._report.tolerances))
        ours = restore(comparison.found, fitted)
        unfitted = self._unfitted(picture, ours) if fitted.changed else alone
        if self._accuracy:
            theirs = restore(self._detections(trace), fitted)
            as_it_is = theirs if unfitted is None else self._detections(unfitted)
            self._accuracy.add(path, fitted.original, theirs, ours, as_it_is)
        if self._saved and unfitted is None:
            self._uncompared.append(picture.name)
        elif self._saved and unfitted:
            self._tally.add_saved(picture.name, self._saved.compare(path, unfitted))

    def _unfitted(self, picture: _Loaded, ours: Detections) -> Trace | None:
        report = self._report
        report.fitting = report.fitting or Fitting(self._fit)
        report.fitting.pictures += 1
        trace = None
        if self._saved or fitting.is_affordable(self._program, picture.fitted):
            trace = fitting.as_it_is(self._reference, picture.original, picture.fitted)
        if trace is None:
            report.note(
                "the model cannot run on some pictures as they are, so fitting's cost is unknown"
            )
            return None
        if trace.departure:
            report.note("on some pictures as they are, the model's own code changes the answer")
        fitting.add_picture(report.fitting, ours, trace.rows)
        return trace

    def _detections(self, trace: Trace) -> Detections:
        return as_detections(trace, self._program.class_names, self._metadata.masks)


def _breaches(outputs: Tensors, row: int) -> list[str]:
    """Of the contract, whatever the precision."""
    live = outputs[contract.COUNT][row, 0]
    names = [name for name in outputs if name not in (contract.COUNT, contract.LIMITS_HIT)]
    found = [f"`{n}` is not zero past the count" for n in names if outputs[n][row, live:].any()]
    if (np.diff(outputs[contract.SCORES][row, :live]) > 0).any():
        found.append("the rows are not sorted by score")
    return found
