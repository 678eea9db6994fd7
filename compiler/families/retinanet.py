"""RetinaNet: independent sigmoids, and the best `top` of each level. Label 0 is a real class."""

import itertools
from typing import ClassVar

import numpy as np
from torchvision.models.detection import RetinaNet
from torchvision.models.detection._utils import BoxCoder

from detc.compiler.families.dense import Dense, Outputs, Pairs
from detc.compiler.families.family import TRANSFORM, Lowered
from detc.compiler.graph import Ops, Value
from detc.compiler.ops.select import above, keep_where, take, top_k, unravel
from detc.compiler.planning.plan import Plan


class Retina(Dense):
    kind = RetinaNet
    lowered: ClassVar[Lowered] = {
        "": (RetinaNet, "forward postprocess_detections eager_outputs"),
        "box_coder": (BoxCoder, "decode_single"),
        **TRANSFORM,
    }
    first_label = 0

    def score(self, op: Ops, logits: Value, outputs: Outputs, anchors: Value) -> Value:
        """[B,N,C] logits of [B,N] anchors -> their scores, which must rise with the logits."""
        return op.Sigmoid(logits)

    def anchor_keys(self, op: Ops, best: Value, outputs: Outputs) -> Value:
        """[B,A,1] best logits -> values that order the anchors as their best scores do."""
        return best

    def select(self, op: Ops, plan: Plan, outputs: Outputs) -> Pairs:
        logits, top = outputs["cls_logits"], plan.spec["postprocess.top.n"]
        edges = [0, *itertools.accumulate(plan.shapes.anchors_per_level)]
        with op.step("postprocess.top"):
            keys = above(op, self.anchor_keys(op, logits.max(2), outputs)[..., 0], None)
            levels = [
                self._level(op, outputs, keys, span, top) for span in itertools.pairwise(edges)
            ]
            scores, anchors, labels = (op.Concat(*p, axis=1) for p in zip(*levels, strict=True))
        with op.step("postprocess.threshold"):
            scores = above(op, scores, plan.spec["postprocess.threshold.score"])
        if plan.only is not None:
            with op.step("postprocess.only"):
                wanted = np.isin(np.arange(plan.shapes.classes), plan.only).astype(np.float32)
                scores = keep_where(op, op.Gather(wanted, labels) > 0, scores)
        return lambda _: (scores, anchors, labels)

    def _level(
        self, op: Ops, outputs: Outputs, keys: Value, span: tuple[int, int], top: int
    ) -> tuple[Value, Value, Value]:
        """The best `top` pairs lie among the `top` best anchors, a far shorter list to sort."""
        anchors = top_k(op, keys[:, span[0] : span[1]], top)[1] + span[0]
        scores = self.score(op, take(op, outputs["cls_logits"], anchors), outputs, anchors)
        best, pairs = top_k(op, above(op, scores.reshape(scores.shape[0], -1), None), top)
        rows, labels = unravel(op, pairs, scores.shape[2])
        return best, take(op, anchors, rows), labels
