"""SSD and SSDLite: a softmax over the classes, and the best `top` of each class."""

from typing import ClassVar

import numpy as np
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.ssd import SSD

from detc.compiler.families.dense import Dense, Outputs
from detc.compiler.families.family import TRANSFORM, Lowered
from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.detect import wanted_labels
from detc.compiler.ops.select import above, top_k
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

    def select(self, op: Ops, plan: Plan, outputs: Outputs) -> tuple[Value, Value, Value]:
        labels = wanted_labels(plan)
        with op.step("postprocess.threshold"):
            by_class = op.Softmax(outputs["cls_logits"], axis=2).transpose(0, 2, 1)
            scores = op.Gather(by_class, op.constant(labels, op.index_type), axis=1)
            scores = above(op, scores, plan.spec["postprocess.threshold.score"])
        with op.step("postprocess.top"):
            scores, anchors = top_k(op, scores, plan.spec["postprocess.top.n"])
            batch, _, top = scores.shape
            each = op.constant(np.repeat(labels, top)[None], op.index_type)
            return scores.reshape(batch, -1), anchors.reshape(batch, -1), each
