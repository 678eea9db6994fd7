"""How a spec chooses among scored boxes, read apart from the compiler's reading of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detc.compiler.reference.rows import Array
from detc.compiler.spec.spec import Spec


@dataclass(frozen=True, eq=False)
class Rules:
    thresholds: Array
    """One for each class, in float32. Minus infinity where there is none."""
    top: int | None
    only: list[int] | None
    iou: float
    """Infinite where there is no NMS."""
    is_agnostic: bool
    merges: bool
    limit: int

    @property
    def has_nms(self) -> bool:
        return self.iou < math.inf

    def threshold_of(self, labels: Array | int) -> Array:
        """A row that is below every threshold may have any label."""
        return np.asarray(self.thresholds.take(labels, mode="clip"))


def rules_of(spec: Spec, class_names: Sequence[str]) -> Rules:
    """The spec has its defaults."""
    steps = spec.settings.postprocess
    score = -math.inf if steps.threshold.score is None else steps.threshold.score
    iou = None if steps.nms.off else steps.nms.iou
    assert steps.limit.n, "every frontend has a default for it, or requires it"
    return Rules(
        thresholds=np.broadcast_to(np.array(score, np.float32), len(class_names)).copy(),
        top=steps.top.n,
        only=labels_kept(spec, class_names),
        iou=math.inf if iou is None else iou,
        is_agnostic=steps.nms.agnostic,
        merges=steps.nms.merge == "average",
        limit=steps.limit.n,
    )


def labels_kept(spec: Spec, class_names: Sequence[str]) -> list[int] | None:
    if (wanted := spec.settings.postprocess.only.classes) is None:
        return None
    return [label for label, name in enumerate(class_names) if {label, name} & set(wanted)]
