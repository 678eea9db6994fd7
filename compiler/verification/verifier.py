"""Runs both sides over a stream of pictures."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from detc.compiler.loading.environment import quiet
from detc.compiler.planning.plan import Plan
from detc.compiler.verification import identity
from detc.compiler.verification.accuracy import Accuracy
from detc.compiler.verification.comparison import Comparison, rows_of
from detc.compiler.verification.datasets import Material
from detc.compiler.verification.masks import as_detections
from detc.compiler.verification.matching import match
from detc.compiler.verification.reference import Reference
from detc.compiler.verification.report import Padding, Report
from detc.compiler.verification.saved import SavedReference
from detc.compiler.verification.subject import Subject
from detc.compiler.verification.tally import Tally
from detc.runtime import contract
from detc.runtime.detections import canonical, restore, unpack
from detc.runtime.errors import DetcError, UnreadablePicture
from detc.runtime.inputs import Fitted, Tensors, fit_picture, pack
from detc.runtime.pictures import Pixels, load_picture
from detc.runtime.progress import announce
from detc.runtime.stored import StoredModel


@dataclass(frozen=True)
class _Loaded:
    name: str
    original: Pixels
    fitted: Fitted


def verify_model(plan: Plan, model: StoredModel, material: Material, backend: str | None) -> Report:
    identity.require_same_contract(plan, model.metadata)
    announce("Loading the compiled model")
    with quiet():
        return _Verifier(plan, Subject(model, backend), material).run()


class _Verifier:
    def __init__(self, plan: Plan, subject: Subject, material: Material) -> None:
        self._plan, self._subject, self._metadata = plan, subject, subject.model.metadata
        self._pictures, annotations = material.pictures, material.annotations
        self._reference = Reference(plan)
        self._alone = cache(partial(Reference, plan, alone=True))
        self._tally = Tally(plan, subject.backend, self._metadata.bounds)
        self._report = self._tally.report
        self._report.padding = Padding() if plan.geometry.resized is None else None
        self._accuracy = Accuracy(annotations, plan.class_names) if annotations else None
        self._saved = material.predictions and SavedReference(
            plan, material.predictions, annotations
        )

    def run(self) -> Report:
        report, loaded = self._report, self._load()
        report.notes += identity.differences(self._plan, self._metadata)
        if self._subject.simulated:
            report.notes.append("a GPU's fp16 rounding was simulated after each layer")
        while batch := list(itertools.islice(loaded, self._plan.input.batch)):
            announce("Comparing picture", report.pictures + 1, len(self._pictures))
            self._compare_batch(batch)
        if report.skipped and not report.pictures:
            raise DetcError(f"none of the pictures could be read, such as {report.skipped[0]}")
        if self._accuracy:
            announce("Computing average precision")
            report.ap = self._accuracy.results()
            if not any(ap.reference for ap in report.ap.values()):
                report.notes.append("an AP of 0 proves nothing: do the categories fit the classes?")
            if unlisted := self._accuracy.unlisted:
                report.notes.append(f"AP leaves out {unlisted} pictures that the annotations lack")
        report.saved = self._saved.summary() if self._saved else None
        return self._tally.conclude(self._saved.objection() if self._saved else None)

    def _load(self) -> Iterator[_Loaded]:
        form = self._plan.input
        for index, picture in enumerate(self._pictures):
            name = str(picture) if isinstance(picture, str | os.PathLike) else f"picture {index}"
            try:
                pixels = load_picture(picture, form.channels)
                yield _Loaded(name, pixels, fit_picture(pixels, form, "letterbox"))
            except UnreadablePicture as error:
                self._report.skipped.append(f"{name}: {error.reason}")
            except DetcError as error:
                self._report.skipped.append(f"{name}: {error}")

    def _compare_batch(self, batch: list[_Loaded]) -> None:
        feeds = pack([picture.fitted for picture in batch], self._plan.input)
        outputs = canonical(self._subject.run(feeds))
        taps = cache(partial(self._subject.taps, feeds))

        def taps_of(row: int) -> Tensors:
            return {name: tensor[row] for name, tensor in taps().items()}

        for row, picture in enumerate(batch):
            pixels = picture.fitted.pixels
            comparison = Comparison(
                self._reference,
                self._reference(pixels),
                unpack(outputs, row, self._metadata, pixels.shape[:2]),
                self._metadata.masks,
                self._report.tolerances,
                partial(taps_of, row),
            )
            self._tally.add(picture.name, pixels, comparison, _breaches(outputs, row))
            self._beyond_the_comparison(picture, comparison)

    def _beyond_the_comparison(self, picture: _Loaded, comparison: Comparison) -> None:
        trace, fitted = comparison.trace, picture.fitted
        if self._accuracy:
            sides = (as_detections(trace, self._plan, self._metadata.masks), comparison.found)
            self._accuracy.add(
                Path(picture.name), fitted.original, *(restore(s, fitted) for s in sides)
            )
        if padding := self._report.padding:
            trace = self._alone()(fitted.pixels)
            same = match(rows_of(trace), rows_of(comparison.trace), self._report.tolerances)
            padding.detections += len(rows_of(trace))
            padding.unchanged += len(same)
        if self._saved:
            trace = self._alone()(picture.original) if fitted.changed else trace
            self._tally.add_saved(picture.name, self._saved.compare(Path(picture.name), trace))


def _breaches(outputs: Tensors, row: int) -> list[str]:
    """Of the contract, whatever the precision."""
    count = outputs[contract.COUNT][row, 0]
    names = [name for name in outputs if name.startswith("detection_")]
    found = [f"`{n}` is not zero past the count" for n in names if outputs[n][row, count:].any()]
    unsorted = (np.diff(outputs[contract.SCORES][row, :count]) > 0).any()
    return found + ["the rows are not sorted by score"] * bool(unsorted)
