"""Checks what a detection takes along from its row of the network: `values` and class scores."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from detc.compiler.common.words import count
from detc.compiler.reference import Array, Rows, Trace
from detc.compiler.verification.data.dataset import Pipeline
from detc.compiler.verification.evaluation.pipeline import predicted
from detc.compiler.verification.measures.failures import Failures
from detc.compiler.verification.measures.tolerances import Distances, tolerances_of
from detc.compiler.verification.sides import Compared, Sides
from detc.compiler.verification.verdict import Check, Result
from detc.runtime.model.metadata import Metadata
from detc.runtime.results.boxes import Upright, boxes_of

# Your own code may cut its boxes to whole pixels.
_WHOLE_PIXEL = 1.0


def row_fields(model: Metadata) -> list[str]:
    of_the_head = (record for record in model.carried if not record.stage)
    return [record.field for record in of_the_head if record.merging == "largest"]


class RowValues:
    def __init__(self, sides: Sides, pipeline: Pipeline | None) -> None:
        self._fields, self._allowed = row_fields(sides.metadata), sides.allowed
        self._pipeline = pipeline if "values" in self._fields else None
        exact = tolerances_of(sides.wanted.spec.settings.verify, "fp32").distances
        self._for_own_code = replace(exact, box=max(exact.box, _WHOLE_PIXEL))
        self._merges = sides.wanted.reference.rules.merges
        self._failures = Failures()
        self._compared = self._differ = self._confirmed = self._contradicted = 0

    def add(self, picture: Compared) -> None:
        if not self._fields:
            return
        found, trace = picture.comparison.found, picture.comparison.trace
        ours = Rows(Upright(found.boxes), found.scores, found.labels)
        carried = {field: getattr(found, field) for field in self._fields}
        each = list(self._problems(trace, ours, carried, self._allowed.distances))
        problems = list(filter(None, each))
        self._compared, self._differ = self._compared + len(each), self._differ + len(problems)
        if (
            self._pipeline
            and (given := predicted(self._pipeline, picture.pixels)).values is not None
        ):
            each = list(
                self._problems(trace, given.rows, {"values": given.values}, self._for_own_code)
            )
            objections = [f"by your code, {problem}" for problem in each if problem]
            self._confirmed += len(each)
            self._contradicted += len(objections)
            problems += objections
        self._failures.add(picture.name, problems, len(problems))

    def _problems(
        self, trace: Trace, rows: Rows, carried: Mapping[str, Array], allowed: Distances
    ) -> Iterator[str]:
        """One for each detection that a row of the reference gives. It is empty if they agree."""
        table = trace.table
        assert table
        boxes = trace.placement.to_frame(boxes_of(table.boxes)).bounds
        expected = {
            "values": table.values,
            "class_scores": np.where(np.isinf(table.scores), 0, table.scores),
        }
        for row, box in enumerate(rows.boxes.bounds):
            scores = table.scores[:, min(rows.label(row), table.scores.shape[1] - 1)]
            may_be_it = abs(scores - rows.scores[row]) <= allowed.score
            if not self._merges:
                may_be_it &= abs(boxes - box).max(1) <= allowed.box
            if may_be_it.any():
                off = {
                    name: _nearest(expected[name], may_be_it, x[row]) for name, x in carried.items()
                }
                wrong = (
                    f"`{name}` are off by {x:.3g}"
                    for name, x in off.items()
                    if not x <= allowed.score
                )
                yield ", ".join(f"detection {row}'s {words}" for words in wrong)

    def results(self) -> list[Result]:
        if not self._fields:
            return []
        names = " or ".join(f"`{field}`" for field in self._fields)
        reasons = []
        if self._differ > self._allowed.mismatch * self._compared:
            reasons.append(f"{names} differ in {count(self._differ, 'detection')}")
        if self._contradicted:
            reasons.append("your code gives other `values`: check their place in `head`")
        doubt = None if self._compared else f"no {names} could be compared"
        result = Result.of(Check.ROW_VALUES, reasons=reasons, doubts=[doubt])
        confirms = frozenset(["values"] * bool(self._confirmed))
        return [replace(result, confirms=confirms, failures=self._failures.listed)]


def _nearest(table: Array | None, rows: Array, given: Array) -> float:
    """As a share of the largest number, where that is above 1."""
    if table is None or table.shape[1:] != given.shape:
        return np.inf
    return float((abs(table[rows] - given).max(1) / abs(table[rows]).max(1).clip(1)).min())
