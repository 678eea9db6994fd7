"""All that a verification runs on, beside the model and its spec."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from detc.compiler.verification.data.coco import Annotations, Predictions
from detc.compiler.verification.data.yolo import YoloLabels
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Fit
from detc.runtime.pictures.loading import Picture, Pixels

Labels = Annotations | YoloLabels


@dataclass(frozen=True)
class Pipeline:
    """The user's own code, from an RGB uint8 picture to boxes, scores and labels."""

    name: str
    predict: Callable[[Pixels], Any]
    drops_empty_masks: bool = False
    """Whether it leaves out a detection whose mask has no pixel."""


@dataclass(frozen=True)
class Baseline:
    name: str
    model: StoredModel


@dataclass(frozen=True)
class Dataset:
    pictures: Sequence[Picture]
    annotations: Labels | None = None
    predictions: Predictions | None = None
    fit: Fit = "auto"
    omissions: str | None = None
    """What the folder holds beside these pictures."""
    pipeline: Pipeline | None = None
    baseline: Baseline | None = None
