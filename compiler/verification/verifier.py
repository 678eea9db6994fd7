"""Runs both sides over a stream of pictures."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from detc.compiler.loading.environment import quiet
from detc.compiler.loading.state import weights_hash
from detc.compiler.planning.plan import Plan
from detc.compiler.verification.comparison import Comparison, rows_of
from detc.compiler.verification.matching import match
from detc.compiler.verification.reference import Reference
from detc.compiler.verification.report import Failure, Padding, Report
from detc.compiler.verification.subject import Subject
from detc.compiler.verification.tolerances import tolerances_of
from detc.runtime import contract
from detc.runtime.detections import unpack
from detc.runtime.errors import DetcError
from detc.runtime.inputs import Fitted, Tensors, fit_picture, pack
from detc.runtime.pictures import Picture, load_picture
from detc.runtime.stored import StoredModel

log = logging.getLogger(__name__)

_PROBLEMS_KEPT = 5


def verify_model(
    plan: Plan, model: StoredModel, pictures: Sequence[Picture], backend: str | None = None
) -> Report:
    _require_same_contract(plan, model)
    log.info("Loading the compiled model")
    with quiet():
        return _Verifier(plan, Subject(model, backend)).run(pictures)


def _require_same_contract(plan: Plan, model: StoredModel) -> None:
    """Otherwise the comparison would vouch for a model that the spec's hosts cannot use."""
    theirs = model.metadata
    ours = plan.input.model_dump() | {"masks": plan.mask_format}
    for key, value in (theirs.input.model_dump() | {"masks": theirs.masks}).items():
        if ours[key] != value:
            raise DetcError(
                f"the model was compiled from another spec: its `{key}` is {value}, not {ours[key]}"
            )


class _Verifier:
    def __init__(self, plan: Plan, subject: Subject) -> None:
        self._plan, self._subject, self._metadata = plan, subject, subject.model.metadata
        self._reference = Reference(plan)
        self._alone = Reference(plan, alone=True) if plan.geometry.resized is None else None
        tolerances = tolerances_of(plan.spec, self._metadata.precision)
        self._report = Report(
            subject.backend, tolerances, padding=Padding() if self._alone else None
        )

    def run(self, pictures: Sequence[Picture]) -> Report:
        report, fitted = self._report, self._load(pictures)
        if weights_hash(self._plan.model) != self._metadata.weights_sha256:
            report.notes.append("the model was compiled from other weights than the spec's")
        while batch := list(itertools.islice(fitted, self._plan.input.batch)):
            log.info("Comparing picture %d of %d", report.pictures + 1, len(pictures))
            self._compare_batch(batch)
        if report.limits_hit and not report.failures:
            advice = contract.advice(report.limits_hit)
            report.notes.append(f"a static bound was hit, with no harm to these pictures: {advice}")
        return report

    def _load(self, pictures: Iterable[Picture]) -> Iterator[tuple[str, Fitted]]:
        form = self._plan.input
        for index, picture in enumerate(pictures):
            name = str(picture) if isinstance(picture, str | os.PathLike) else f"picture {index}"
            try:
                yield name, fit_picture(load_picture(picture, form.channels), form, "letterbox")
            except DetcError as error:
                self._report.notes.append(
                    f"skipped {name}: {str(error).removeprefix(f'cannot read {name}: ')}"
                )

    def _compare_batch(self, batch: list[tuple[str, Fitted]]) -> None:
        feeds = pack([fitted for _, fitted in batch], self._plan.input)
        outputs = self._subject.run(feeds)
        taps = cache(partial(self._subject.taps, feeds))

        def taps_of(row: int) -> Tensors:
            return {name: tensor[row] for name, tensor in taps().items()}

        for row, (name, fitted) in enumerate(batch):
            comparison = Comparison(
                self._reference,
                self._reference(fitted.pixels),
                unpack(outputs, row, self._metadata, fitted.pixels.shape[:2]),
                self._metadata.masks,
                self._report.tolerances,
                partial(taps_of, row),
            )
            self._record(name, comparison, _leftovers(outputs, row))
            self._measure_padding(fitted, comparison)

    def _record(self, name: str, comparison: Comparison, leftovers: list[str]) -> None:
        report, findings = self._report, comparison.run()
        report.pictures += 1
        report.detections += len(rows_of(comparison.trace))
        report.matched += len(comparison.pairs)
        report.worst |= findings.worst
        report.limits_hit |= comparison.found.limits_hit
        for tie in dict.fromkeys(findings.ties):
            report.ties[tie] = report.ties.get(tie, 0) + 1
        if problems := findings.problems + leftovers:
            rest = len(problems) - _PROBLEMS_KEPT
            more = [f"and {rest} more differences"] * (rest > 0)
            report.failures.append(Failure(name, problems[:_PROBLEMS_KEPT] + more))

    def _measure_padding(self, fitted: Fitted, comparison: Comparison) -> None:
        if self._alone and self._report.padding:
            alone = rows_of(self._alone(fitted.pixels))
            same = match(alone, rows_of(comparison.trace), self._report.tolerances)
            self._report.padding.detections += len(alone)
            self._report.padding.unchanged += len(same)


def _leftovers(outputs: Tensors, row: int) -> list[str]:
    count = outputs[contract.COUNT][row, 0]
    names = [name for name in outputs if name.startswith("detection_")]
    return [
        f"`{name}` is not zero past the count" for name in names if outputs[name][row, count:].any()
    ]
