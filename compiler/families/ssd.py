"""SSD and SSDLite: a softmax over the classes, and the best `top` of each class."""

from typing import ClassVar

import numpy as np
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.ssd import SSD

from detc.compiler.families.dense import Dense, Outputs, Pairs
from detc.compiler.families.family import TRANSFORM, Lowered
from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.detect import wanted_labels
from detc.compiler.ops.select import above, take, top_k
from detc.compiler.planning.plan import Plan


class Ssd(Dense):
    kind = SSD
    lowered: ClassVar[Lowered] = {
        "": (SSD, "forward postprocess_detections eager_outputs"),
        "box_coder": (BoxCoder, "decode_single"),
        **TRANSFORM,
    }
    first_label = 1

    def split(self, anchors: int, features: dict[str, Tensor]) -> list[int]:
        return [anchors]  # its levels are never told apart

    def select(self, op: Ops, plan: Plan, outputs: Outputs) -> Pairs:
        with op.step("postprocess.threshold"):
            chances = op.Softmax(outputs["cls_logits"], axis=2)
        batch, count, classes = chances.shape
        labels, top = wanted_labels(plan), plan.spec["postprocess.top.n"]

        def pairs(needed: int) -> tuple[Value, Value, Value]:
            with op.step("postprocess.top"):
                if needed < min(top, count):
                    # So few pairs lie among as many best anchors, and `top` cuts none of them.
                    best = (chances * np.isin(np.arange(classes), labels)).max(2)[..., 0]
                    rows = top_k(op, above(op, best, None), needed + 1)[1]
                    scores = _by_class(op, plan, take(op, chances, rows))
                    anchors = op.Expand(rows[:, None], list(scores.shape))
                else:
                    scores, anchors = top_k(op, _by_class(op, plan, chances), top)
                each = op.constant(np.repeat(labels, scores.shape[2])[None], op.index_type)
                return scores.reshape(batch, -1), anchors.reshape(batch, -1), each

        return pairs


def _by_class(op: Ops, plan: Plan, chances: Value) -> Value:
    """[B,N,classes] -> [B,wanted classes,N] scores."""
    with op.step("postprocess.threshold"):
        labels = op.constant(wanted_labels(plan), op.index_type)
        scores = op.Gather(chances.transpose(0, 2, 1), labels, axis=1)
        return above(op, scores, plan.spec["postprocess.threshold.score"])
