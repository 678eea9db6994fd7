"""FCOS: selects as RetinaNet does, but weighs scores by centredness and predicts distances."""

from typing import Any, ClassVar

from torchvision.models.detection import FCOS
from torchvision.models.detection._utils import BoxLinearCoder

from detc.compiler.families.dense import Outputs
from detc.compiler.families.family import TRANSFORM, Lowered
from detc.compiler.families.retinanet import Retina
from detc.compiler.graph import Ops, Value
from detc.compiler.ops.boxes import decode_distances
from detc.compiler.ops.select import take


class Fcos(Retina):
    kind = FCOS
    lowered: ClassVar[Lowered] = {
        "": (FCOS, "forward postprocess_detections eager_outputs"),
        "box_coder": (BoxLinearCoder, "decode"),
        **TRANSFORM,
    }
    outputs = (*Retina.outputs, "bbox_ctrness")

    def score(self, op: Ops, logits: Value, outputs: Outputs, anchors: Value) -> Value:
        return op.Sqrt(_weighted(op, logits, take(op, outputs["bbox_ctrness"], anchors)))

    def anchor_keys(self, op: Ops, best: Value, outputs: Outputs) -> Value:
        return _weighted(op, best, outputs["bbox_ctrness"])

    def decode(self, op: Ops, model: Any, offsets: Value, anchors: Value) -> Value:
        return decode_distances(op, offsets, anchors, relative=model.box_coder.normalize_by_size)


def _weighted(op: Ops, logits: Value, centredness: Value) -> Value:
    # ONNX Runtime's Sigmoid is good to 1e-7 absolute, which a square root would magnify.
    return 1 / ((1 + op.Exp(0 - logits)) * (1 + op.Exp(0 - centredness)))
