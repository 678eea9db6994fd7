"""A `head`, by its steps or by its function, as the columns and formulas that a program reads."""

import hashlib
import json
from dataclasses import astuple, dataclass, replace

from detc.compiler.common.formulas import Variable
from detc.compiler.frontends.building.assembly import Assembly
from detc.compiler.frontends.described import codes
from detc.compiler.frontends.described.columns import Outputs
from detc.compiler.frontends.described.function import HeadFunction
from detc.compiler.program import Ref, kinds
from detc.compiler.program.described import (
    BoxFormulas,
    Columns,
    Grid,
    PointFormula,
    ReadColumns,
    ReadKeypoints,
    ReadValues,
    Scores,
    plain_boxes,
    whole_rows,
)
from detc.compiler.spec.spec import Spec

HEAD_TRAIT = "columns or function in `head`"


@dataclass(frozen=True)
class Reading:
    columns: dict[str, Columns]
    """By the step's name."""
    boxes: BoxFormulas
    points: PointFormula
    prototypes: str | None = None

    @property
    def outputs(self) -> set[str]:
        read = {name for columns in self.columns.values() for name in columns.outputs}
        return read | {self.prototypes} if self.prototypes else read

    @property
    def digest(self) -> str:
        """Of where its columns lie, however the spec named the outputs."""
        places = {step: list(map(astuple, taken.parts)) for step, taken in self.columns.items()}
        return hashlib.sha256(
            json.dumps([places, self.prototypes], sort_keys=True).encode()
        ).hexdigest()

    def without_what_is_off(self, spec: Spec) -> "Reading":
        steps = spec.settings.postprocess
        off = {"masks": steps.masks.off, "keypoints": steps.keypoints.off}
        columns = {step: taken for step, taken in self.columns.items() if not off.get(step)}
        return replace(self, columns=columns, prototypes=None if off["masks"] else self.prototypes)


def by_steps(outputs: Outputs, classes: int) -> Reading:
    head, grid = outputs.spec.settings.head, outputs.grid
    boxes, points = codes.box_formulas(head, grid), codes.point_formula(head, grid)
    return Reading(outputs.columns(classes), boxes, points, outputs.prototypes())


def by_function(function: HeadFunction, grid: Grid) -> Reading:
    _, _, count, values = function.shapes.get("keypoints", (1, 1, 0, 2))
    widths = {"boxes": 4, "scores": function.shapes["scores"][2], "keypoints": count * values}
    columns = {name: whole_rows(name, widths[name]) for name in function.shapes}
    points = PointFormula(Variable("xy"), grid, values)
    return Reading(columns, plain_boxes(grid, centred=False), points)


def add_steps(
    steps: Assembly, raw: Ref[kinds.Raw], reading: Reading, only: list[int] | None
) -> None:
    """From the raw columns to the outputs."""
    at, head, columns = steps.spec.at, steps.spec.settings.head, reading.columns
    rows = steps.add(_read_columns(steps.spec, raw, reading))
    found = steps.detections_among(rows, only, every_class=head.select == "all")
    keypoints = masks = None
    if "keypoints" in columns:
        points = ReadKeypoints(
            at("head.keypoints"), raw, found, columns["keypoints"], reading.points
        )
        keypoints = steps.add(points).result
    restored = steps.restored(found, keypoints)
    if reading.prototypes:
        masks = steps.masks_from_planes(
            raw, found, restored, reading.prototypes, columns.get("masks")
        )
    if "values" in columns:
        steps.add(ReadValues(at("head.values"), raw, found, restored, columns["values"]))
    steps.class_scores(rows, found, restored)
    steps.outputs(restored, masks)


def _read_columns(spec: Spec, raw: Ref[kinds.Raw], reading: Reading) -> ReadColumns:
    head, columns = spec.settings.head, reading.columns
    objectness = columns.get("objectness")
    return ReadColumns(
        spec.at("head"),
        raw,
        boxes=columns.get("boxes"),
        code=reading.boxes,
        scores=Scores(columns["scores"], head.scores.function, head.scores.background),
        objectness=Scores(objectness, head.objectness.function) if objectness else None,
        score=head.score,
        labels=columns.get("labels"),
        angle=columns.get("angle"),
        sides=columns.get("sides"),
        least_objectness=head.objectness.threshold,
        peaks=head.scores.peaks,
    )
