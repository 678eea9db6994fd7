"""After a failure: walks both models' inner tensors to the first stage at which they part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detc.compiler.verification.comparison import Comparison
from detc.compiler.verification.matching import Rows, largest
from detc.compiler.verification.replay import Replay, filled
from detc.compiler.verification.report import Divergence
from detc.runtime.inputs import Tensors

# How far a tensor may be from torchvision's, as a share of its largest value.
_NOISE = {"fp32": 2e-4, "fp16": 0.03, "int8": 0.6}
# Pre-processing is in float32 at every precision.
_INPUT_NOISE = 2e-4
Evidence = Iterator[str]


def diagnose(comparison: Comparison, precision: str) -> Divergence | None:
    """None for an engine, which keeps no inner tensors."""
    if not (taps := comparison.read_taps()):
        return None
    walk, spec = _Walk(comparison, taps, precision), comparison.reference.plan.written
    stages: list[tuple[str, str, Callable[[], Evidence]]] = [
        ("input", "preprocess", walk.input),
        ("features", "model", walk.features),
        ("proposals", "proposals", walk.proposals),
        ("pooled features", "model", walk.pooled),
        ("head", "model", walk.head),
        ("nms", "postprocess.nms", walk.nms),
        ("outputs", "export.outputs", walk.outputs),
        ("masks", "postprocess.masks", lambda: iter(comparison.masks().problems)),
        ("keypoints", "postprocess.keypoints", lambda: iter(comparison.keypoints().problems)),
    ]
    with torch.no_grad():
        for stage, key, check in stages:
            if evidence := next(check(), None):
                # A block that the spec leaves out takes its values from the model.
                written = key.partition(".")[0] in spec.spans
                span = spec.span(key if written else "input" if stage == "input" else "model")
                return Divergence(stage, evidence, str(span), span.line_text.strip())
    return None


@dataclass
class _Walk:
    comparison: Comparison
    taps: Tensors
    precision: str

    def __post_init__(self) -> None:
        self.trace, self.model = self.comparison.trace, self.comparison.reference.model
        self.replay = Replay(self.comparison.reference, self.trace, self.comparison.tolerances)

    def input(self) -> Evidence:
        return self._differs("input", self.trace.images.tensors[0], _INPUT_NOISE)

    def features(self) -> Evidence:
        for name, tensor in self.trace.features.items():
            yield from self._differs(f"features.{name}", tensor[0])

    def proposals(self) -> Evidence:
        # Below fp32 they are other ones anyway, and the later stages are judged on those.
        if self._proposals is not None and self.precision == "fp32":
            yield from self.replay.proposals(self.taps)[0].problems

    def pooled(self) -> Evidence:
        if self._proposals is not None:
            yield from self._differs("pooled.box", self._pooled)

    def head(self) -> Evidence:
        if self._proposals is None:
            outputs = self.model.head(list(self.trace.features.values()))
            outputs = {name: tensor[0] for name, tensor in outputs.items()}
        else:
            heads = self.model.roi_heads
            logits, offsets = heads.box_predictor(heads.box_head(self._pooled))
            outputs = {"logits": logits, "offsets": offsets}
        for name, tensor in outputs.items():
            yield from self._differs(f"head.{name}", tensor)

    def nms(self) -> Evidence:
        yield from self.replay.detections(self._selected, self._proposals).problems

    def outputs(self) -> Evidence:
        ours, inner = self.comparison.ours, self._selected
        if len(ours) != len(inner):
            yield f"{len(inner)} detections were selected, and {len(ours)} came out"
        elif (off := largest(ours.boxes - inner.boxes)) > self.comparison.tolerances.box / 2:
            yield f"boxes move by {off:.3g} px on their way to source pixels"
        elif (ours.scores != inner.scores).any() or np.any(ours.labels != inner.labels):
            yield "scores or classes change on their way out"

    @cached_property
    def _proposals(self) -> Tensor | None:
        if "proposals.boxes" not in self.taps:
            return None
        return torch.from_numpy(self.taps["proposals.boxes"][filled(self.taps["proposals.logits"])])

    @cached_property
    def _pooled(self) -> Any:
        pooler = self.model.roi_heads.box_roi_pool
        return pooler(self.trace.features, [self._proposals], [self.trace.resized])

    @cached_property
    def _selected(self) -> Rows:
        parts = (self.taps[f"detections.{name}"] for name in ("boxes", "scores", "classes"))
        boxes, scores, classes = (part[filled(self.taps["detections.scores"])] for part in parts)
        return Rows(self.trace.to_frame(boxes), scores, classes)

    def _differs(self, tap: str, theirs: Tensor, noise: float | None = None) -> Evidence:
        if tap not in self.taps or not theirs.numel():
            return
        ours, expected = self.taps[tap].astype(np.float32), theirs.numpy()
        if self._proposals is not None and tap.startswith(("pooled", "head")):
            ours = ours[: len(expected)]  # the other slots hold no proposal
        if ours.shape != expected.shape:
            yield f"`{tap}` has the shape {list(ours.shape)}, not {list(expected.shape)}"
            return
        off = largest(ours - expected) / (largest(expected) or 1)
        if off > (noise or _NOISE[self.precision]):
            yield f"`{tap}` is off by {100 * off:.2g}% of its largest value"
