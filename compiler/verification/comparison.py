"""One picture: the compiled model's detections against torchvision's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from detc.compiler.verification.agreement import Agreement
from detc.compiler.verification.findings import Findings
from detc.compiler.verification.keypoints import median_distance, replay_keypoints, score_distance
from detc.compiler.verification.masks import mask_distance, mean_distance, replay_mask
from detc.compiler.verification.matching import Rows, distances, largest, match, match_loosely
from detc.compiler.verification.reference import Array, Reference, Trace
from detc.compiler.verification.replay import Replay
from detc.compiler.verification.tolerances import Distances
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

    @torch.no_grad()
    def exactly(self) -> Findings:
        """Every difference past a tolerance is a problem, unless replaying proves it a tie."""
        theirs = rows_of(self.trace)
        findings = Findings(matched=len(self.pairs))
        if not len(self.pairs) == len(self.ours) == len(theirs):
            findings += self._replayed(theirs)
        pairs = match_loosely(self.ours, theirs, self.pairs) if findings.problems else self.pairs
        for row, other in pairs.items():
            findings.measure(distances(self.ours, theirs, {row: other}), "box", "score")
        if findings.problems:
            findings.lone = len(self.ours) + len(theirs) - 2 * len(pairs)
        for row in pairs if findings.problems else range(len(self.ours)):
            findings += self._mask(row, pairs.get(row))
            findings += self._keypoints(row, pairs.get(row))
        if findings.problems:
            findings.ties.clear()
        return findings

    def approximately(self) -> Findings:
        plan = self.reference.plan
        agreement = Agreement(self.ours, rows_of(self.trace), plan, self.tolerances)
        return agreement.judge(self._typical, ("the compiled model", "torchvision"))

    def masks(self) -> Findings:
        """The mask head alone, at the compiled model's own boxes."""
        return sum((self._mask(row, None) for row in range(len(self.ours))), Findings())

    def keypoints(self) -> Findings:
        return sum((self._keypoints(row, None) for row in range(len(self.ours))), Findings())

    def _replayed(self, theirs: Rows) -> Findings:
        replay = Replay(self.reference, self.trace, self.tolerances)
        findings = replay.explain(self.ours, theirs, self.read_taps())
        # A bound that was hit is never an excuse, and neither is a lack of evidence.
        if not findings.problems and (self.found.limits_hit or not findings.ties):
            lone = len(self.ours) + len(theirs) - 2 * len(self.pairs)
            findings.problems.append(f"{lone} detections have no match on the other side")
        return findings

    def _typical(self, row: int, other: int) -> dict[str, float]:
        found, trace, off = self.found, self.trace, {}
        if found.masks is not None and self.mask_format and trace.box_masks is not None:
            masks = (found.masks[row], trace.box_masks[other])
            off["mask"] = mean_distance(*masks, found.boxes[row], trace, self.mask_format)
        if found.keypoints is not None:
            off["keypoint"] = median_distance(
                found.keypoints[row], trace.result["keypoints"][other]
            )
        return off

    def _on_canvas(self, row: int) -> Array:
        """Exactly the box that the heads pooled, if the model's inner tensors can be had."""
        estimate = self.trace.to_canvas(self.found.boxes[row])
        exact = self.read_taps().get("detections.boxes")
        is_it = exact is not None and largest(exact[row] - estimate) < 0.01
        return exact[row] if exact is not None and is_it else estimate

    def _mask(self, row: int, other: int | None) -> Findings:
        masks, form, findings = self.found.masks, self.mask_format, Findings()
        if masks is None or form is None or self.trace.box_masks is None:
            return findings

        def distance(theirs: Array) -> float:
            box = self.found.boxes[row]
            return mask_distance(masks[row], theirs, box, self.trace, form, self.tolerances.mask)

        def replayed() -> float:
            label = int(self.found.labels[row])
            return distance(replay_mask(self.reference, self.trace, self._on_canvas(row), label))

        off = replayed() if other is None else distance(self.trace.box_masks[other])
        if off > self.tolerances.mask and other is not None and self._changes_level(row, other):
            off = replayed()
            findings.ties.append("a mask's box lies on the edge of two pooler levels")
        if off > self.tolerances.mask:
            findings.problems.append(f"the mask of {self._name(row)} is off by {off:.3g}")
        return findings.measure(Distances(mask=off), "mask")

    def _changes_level(self, row: int, other: int) -> bool:
        theirs = self.trace.to_canvas(self.trace.result["boxes"][other])
        # Boxes are known here only to the rounding of a trip to the frame and back.
        margin = np.array([-1, -1, 1, 1], np.float32) * 1e-3
        ours = self.trace.to_canvas(self.found.boxes[row])
        boxes = [box + side * margin for box in (theirs, ours) for side in (-1, 1)]
        level_of = self.reference.model.roi_heads.mask_roi_pool.map_levels
        return len(set(level_of([torch.from_numpy(np.stack(boxes))]).tolist())) > 1

    def _keypoints(self, row: int, other: int | None) -> Findings:
        findings = Findings()
        if self.found.keypoints is None or self.found.keypoint_scores is None:
            return findings
        points, scores = self.found.keypoints[row], self.found.keypoint_scores[row]
        # Heatmaps round as masks do, so their values share that tolerance.
        within, height = self.tolerances.keypoint, self.tolerances.mask
        if other is not None:
            theirs = {name: values[other] for name, values in self.trace.result.items()}
            off = largest(points - theirs["keypoints"])
            if off <= within and score_distance(scores, theirs["keypoints_scores"]) <= height:
                return findings.measure(Distances(keypoint=off), "keypoint")
        box = self._on_canvas(row)
        off, shortfall = replay_keypoints(self.reference, self.trace, box, points[:, :2], scores)
        if off > within or shortfall > height:
            text = f"a keypoint of {self._name(row)} is {shortfall:.3g} below its heatmap's peak"
            findings.problems.append(f"{text}, and {off:.3g} px off its lattice")
            findings.lone += shortfall > height  # it is another point, not a displaced one
        elif other is not None:
            findings.ties.append(
                "a keypoint has two equal peaks, or its box is on a lattice's edge"
            )
        return findings.measure(Distances(keypoint=off), "keypoint")

    def _name(self, row: int) -> str:
        return self.ours.describe(row, self.reference.plan.class_names)
