"""What a detection carries beside its box, its score and its label: one record for each tensor.

Restoring, tiling, writing and comparing go by these records, and not by the tensors' names.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from detc.runtime.model import contract

Coordinates = Literal["none", "mask", "rotated box", "points", "points with depth"]
Merging = Literal["largest", "enclosing", "blend", "surest", "cleared"]
"""Of an object's pieces from several tiles: whose it keeps, or how it joins theirs."""
Tolerance = Literal["box", "mask", "keypoint", "score", "vector", "choice"]


class Carried(BaseModel):
    model_config = ConfigDict(frozen=True)

    tensor: str
    field: str
    """Its attribute of `Detections`, or of a stage's results."""
    stage: str | None = None
    shape: tuple[int, ...] = ()
    """For one detection."""
    coordinates: Coordinates = "none"
    merging: Merging
    tolerance: Tolerance


class Stage(BaseModel):
    """A second network, which runs on each detection."""

    model_config = ConfigDict(frozen=True)

    name: str
    spec: str
    """Resolved, as `.det` text with file names in place of paths."""
    class_names: tuple[str, ...] = ()
    alphabet: tuple[str, ...] = ()
    has_depth: bool = False
    """Whether the third number of a keypoint is its depth."""


def _of_the_head(
    tensor: str, coordinates: Coordinates, merging: Merging, tolerance: Tolerance
) -> Carried:
    field = tensor.removeprefix("detection_")
    return Carried(
        tensor=tensor, field=field, coordinates=coordinates, merging=merging, tolerance=tolerance
    )


OF_A_HEAD = (
    _of_the_head(contract.ROTATED_BOXES, "rotated box", "enclosing", "box"),
    _of_the_head(contract.MASKS, "mask", "blend", "mask"),
    _of_the_head(contract.KEYPOINTS, "points", "surest", "keypoint"),
    _of_the_head(contract.KEYPOINT_SCORES, "none", "surest", "score"),
    _of_the_head(contract.VALUES, "none", "largest", "score"),
    _of_the_head(contract.CLASS_SCORES, "none", "largest", "score"),
)

# By the end of each tensor's name.
_OF_A_STAGE: dict[str, tuple[str, Tolerance]] = {
    "ran": ("ran", "choice"),
    "vector": ("vector", "vector"),
    "classes": ("labels", "choice"),
    "scores": ("scores", "score"),
    "values": ("values", "score"),
    "keypoints": ("keypoints", "keypoint"),
    "keypoint_scores": ("keypoint_scores", "score"),
    "text": ("symbols", "choice"),
}


def stage_tensor(stage: str, ending: str) -> str:
    return f"{stage}_{ending}"


def carried_by(shapes: Mapping[str, Sequence[int]], stages: Iterable[Stage] = ()) -> list[Carried]:
    """For a model whose outputs have these shapes."""
    possible = [*OF_A_HEAD, *(record for stage in stages for record in _of_a_stage(stage))]
    given = (record for record in possible if record.tensor in shapes)
    return [each.model_copy(update={"shape": tuple(shapes[each.tensor][2:])}) for each in given]


def _of_a_stage(stage: Stage) -> Iterable[Carried]:
    """A stage saw only a piece of an object that tiles have joined, so its results are dropped."""
    points: Coordinates = "points with depth" if stage.has_depth else "points"
    for ending, (field, tolerance) in _OF_A_STAGE.items():
        yield Carried(
            tensor=stage_tensor(stage.name, ending),
            field=field,
            stage=stage.name,
            coordinates=points if field == "keypoints" else "none",
            merging="cleared",
            tolerance=tolerance,
        )
