"""One picture: the compiled model's detections against torchvision's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from detc.compiler.verification.keypoints import replay_keypoints, score_distance
from detc.compiler.verification.masks import mask_distance, replay_mask
from detc.compiler.verification.matching import Rows, distances, largest, match
from detc.compiler.verification.reference import Array, Reference, Trace
from detc.compiler.verification.replay import Findings, Replay
from detc.compiler.verification.tolerances import Distances
from detc.runtime.contract import advice
from detc.runtime.detections import Detections
from detc.runtime.inputs import Tensors
from detc.runtime.metadata import MaskFormat


def rows_of(trace: Trace) -> Rows:
    return Rows(trace.result["boxes"], trace.result["scores"], trace.result["labels"])


@dataclass(frozen=True)
class Comparison:
    reference: Reference
    trace: Trace
    found: Detections
    mask_format: MaskFormat | None
    tolerances: Distances
    read_taps: Callable[[], Tensors]
    """The compiled model's inner tensors for this picture. Slow, and seldom needed."""

    @cached_property
    def ours(self) -> Rows:
        return Rows(self.found.boxes, self.found.scores, self.found.labels)

    @cached_property
    def pairs(self) -> dict[int, int]:
        return match(self.ours, rows_of(self.trace), self.tolerances)

    def run(self) -> Findings:
        with torch.no_grad():
            findings = self._boxes()
            rows = self.pairs if findings.problems else range(len(self.ours))
            for row in rows:
                findings += self._mask(row)
                findings += self._keypoints(row)
        if (np.diff(self.found.scores) > 0).any():
            findings.problems.append("the rows are not sorted by score")
        if findings.problems and self.found.limits_hit:
            findings.problems.insert(0, f"a static bound was hit: {advice(self.found.limits_hit)}")
        if findings.problems:
            findings.ties.clear()
        return findings

    def _boxes(self) -> Findings:
        ours, theirs = self.ours, rows_of(self.trace)
        findings = Findings(worst=distances(ours, theirs, self.pairs))
        if len(self.pairs) == len(ours) == len(theirs):
            return findings
        replay = Replay(self.reference, self.trace, self.tolerances)
        findings += replay.explain(ours, theirs, self.read_taps())
        # A bound that was hit is never an excuse, and neither is a lack of evidence.
        if not findings.problems and (self.found.limits_hit or not findings.ties):
            lone = len(ours) + len(theirs) - 2 * len(self.pairs)
            findings.problems.append(f"{lone} detections have no match on the other side")
        return findings

    def _on_canvas(self, row: int) -> Array:
        """Exactly the box that the heads pooled, if the model's inner tensors can be had."""
        estimate = self.trace.to_canvas(self.found.boxes[row])
        exact = self.read_taps().get("detections.boxes")
        return (
            exact[row] if exact is not None and largest(exact[row] - estimate) < 0.01 else estimate
        )

    def _mask(self, row: int) -> Findings:
        masks, form = self.found.masks, self.mask_format
        if masks is None or form is None or self.trace.box_masks is None:
            return Findings()

        def distance(theirs: Array) -> float:
            box = self.found.boxes[row]
            return mask_distance(masks[row], theirs, box, self.trace, form, self.tolerances.mask)

        def replayed() -> float:
            label = int(self.found.labels[row])
            return distance(replay_mask(self.reference, self.trace, self._on_canvas(row), label))

        ties = []
        off = distance(self.trace.box_masks[self.pairs[row]]) if row in self.pairs else replayed()
        if off > self.tolerances.mask and self._changes_level("mask", row):
            off, ties = replayed(), ["a mask's box lies on the edge of two pooler levels"]
        problems = [f"the mask of {self._name(row)} is off by {off:.3g}"]
        return Findings(problems * (off > self.tolerances.mask), ties, Distances(mask=off))

    def _changes_level(self, head: str, row: int) -> bool:
        if row not in self.pairs:
            return False
        theirs = self.trace.to_canvas(self.trace.result["boxes"][self.pairs[row]])
        # Boxes are known here only to the rounding of a trip to the frame and back.
        margin = np.array([-1, -1, 1, 1], np.float32) * 1e-3
        boxes = [box + side * margin for box in (theirs, self._on_canvas(row)) for side in (-1, 1)]
        level_of = getattr(self.reference.model.roi_heads, f"{head}_roi_pool").map_levels
        return len(set(level_of([torch.from_numpy(np.stack(boxes))]).tolist())) > 1

    def _keypoints(self, row: int) -> Findings:
        if self.found.keypoints is None or self.found.keypoint_scores is None:
            return Findings()
        points, scores = self.found.keypoints[row], self.found.keypoint_scores[row]
        # Heatmaps round as masks do, so their values share that tolerance.
        within, height = self.tolerances.keypoint, self.tolerances.mask
        if row in self.pairs:
            theirs = {name: values[self.pairs[row]] for name, values in self.trace.result.items()}
            off = largest(points - theirs["keypoints"])
            if off <= within and score_distance(scores, theirs["keypoints_scores"]) <= height:
                return Findings(worst=Distances(keypoint=off))
        box = self._on_canvas(row)
        off, shortfall = replay_keypoints(self.reference, self.trace, box, points[:, :2], scores)
        if off <= within and shortfall <= height:
            tie = "a keypoint has two peaks of equal height, or its box is on the edge of a lattice"
            return Findings(ties=[tie] * (row in self.pairs), worst=Distances(keypoint=off))
        text = f"a keypoint of {self._name(row)} is {shortfall:.3g} below its heatmap's peak"
        return Findings(
            [f"{text}, and {off:.3g} px off its lattice"], worst=Distances(keypoint=off)
        )

    def _name(self, row: int) -> str:
        return self.ours.describe(row, self.reference.plan.class_names)
