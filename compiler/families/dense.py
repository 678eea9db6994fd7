"""What the one-stage detectors share: one head that scores every anchor."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from torch import Tensor

from detc.compiler.families.family import Family
from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.detect import Describe, default_candidates, detect
from detc.compiler.lowering.layers import run_layers
from detc.compiler.lowering.stages import Detections, Scene
from detc.compiler.ops.boxes import decode_boxes
from detc.compiler.ops.select import take
from detc.compiler.planning.plan import Geometry, Plan, Shapes
from detc.compiler.spec.spec import Spec

Outputs = dict[str, Value]
Pairs = Callable[[int], tuple[Value, Value, Value]]
"""N -> [B,M] scores, anchor indices and labels, among which are the best N + 1 of all."""


class Dense(Family):
    knobs: ClassVar = {
        "postprocess.threshold.score": "score_thresh",
        "postprocess.top.n": "topk_candidates",
        "postprocess.nms.iou": "nms_thresh",
        "postprocess.limit.n": "detections_per_img",
    }
    anchor_generator = "anchor_generator"
    outputs: ClassVar[tuple[str, ...]] = ("cls_logits", "bbox_regression")

    def steps(self, model: Any) -> set[str]:
        return {"postprocess.top", "model.anchors"}

    def measure(self, model: Any, features: dict[str, Tensor]) -> tuple[list[int], int]:
        _, anchors, classes = model.head(list(features.values()))["cls_logits"].shape
        return self.split(anchors, features), classes

    def split(self, anchors: int, features: dict[str, Tensor]) -> list[int]:
        cells = [feature.shape[2] * feature.shape[3] for feature in features.values()]
        return [count * (anchors // sum(cells)) for count in cells]

    def settle(self, spec: Spec, model: Any, geometry: Geometry, shapes: Shapes) -> dict[str, Any]:
        return {"postprocess.nms.candidates": default_candidates(spec, floor=5120)}

    def lower(self, op: Ops, plan: Plan, scene: Scene) -> Detections:
        def call(head: Any, *features: Tensor) -> list[Tensor]:
            outputs = head(list(features))
            return [outputs[name] for name in self.outputs]

        with op.step("model.head"):
            values = run_layers(op, plan, plan.model.head, call, *scene.features.values())
            outputs = dict(zip(self.outputs, scene.checked(op, *values), strict=True))
            for name, value in outputs.items():
                op.tap(f"head.{name}", value)
        pairs = self.select(op, plan, outputs)

        def select(needed: int) -> tuple[Value, Describe]:
            scores, anchors, labels = pairs(needed)
            return scores, partial(describe, anchors, labels)

        def describe(anchors: Value, labels: Value, rows: Value) -> tuple[Value, Value]:
            chosen = take(op, anchors, rows)
            offsets = take(op, outputs["bbox_regression"], chosen)
            boxes = self.decode(op, plan.model, offsets, op.Gather(plan.shapes.anchors, chosen))
            return boxes, take(op, labels, rows)

        return detect(op, plan, scene, select)

    @abstractmethod
    def select(self, op: Ops, plan: Plan, outputs: Outputs) -> Pairs:
        """What is left after `threshold`, `top` and `only`."""

    def decode(self, op: Ops, model: Any, offsets: Value, anchors: Value) -> Value:
        coder = model.box_coder
        return decode_boxes(
            op, offsets, anchors, weights=coder.weights, max_log_scale=coder.bbox_xform_clip
        )
