"""One picture: the compiled model's detections against the reference's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detc.compiler.common import taps
from detc.compiler.program import Program
from detc.compiler.reference import NO_SLACK, Array, Reference, Rows, Trace
from detc.compiler.reference.interface import MaskStage, PredictedKeypoints
from detc.compiler.verification.comparing.agreement import Agreement
from detc.compiler.verification.comparing.keypoints import (
    median_distance,
    replay_keypoints,
    score_distance,
)
from detc.compiler.verification.comparing.masks import mask_distance, mean_distance
from detc.compiler.verification.comparing.ties import Replay
from detc.compiler.verification.measures.changes import PictureChanges, changes_between
from detc.compiler.verification.measures.findings import Findings
from detc.compiler.verification.measures.matching import distances, largest, match, match_loosely
from detc.compiler.verification.measures.tolerances import Distances, Tolerances
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.results.boxes import Upright
from detc.runtime.results.detections import Detections


@dataclass(frozen=True)
class Comparison:
    program: Program
    reference: Reference
    trace: Trace
    found: Detections
    tolerances: Distances
    read_taps: Callable[[], Tensors]
    """The compiled model's inner tensors for this picture. Slow, and seldom needed."""

    @cached_property
    def ours(self) -> Rows:
        return Rows(self.found._shapes, self.found.scores, self.found.labels)

    @cached_property
    def pairs(self) -> dict[int, int]:
        return match(self.ours, self.trace.rows, self.tolerances)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.trace, self.reference.name, self.program.class_names, self.tolerances)

    def exactly(self) -> Findings:
        """Every difference past a tolerance is a problem, unless replaying proves it a tie."""
        ours, theirs = self.ours, self.trace.rows
        findings = Findings(matched=len(self.pairs))
        if not len(self.pairs) == len(ours) == len(theirs):
            findings += self._replayed()
        if findings.problems:
            pairs = match_loosely(ours, theirs, self.pairs)
            findings.lone = len(ours) + len(theirs) - 2 * len(pairs)
            rows = list(pairs)
        else:
            pairs, rows = self.pairs, list(range(len(ours)))
        for row, other in pairs.items():
            findings.measure(distances(ours, theirs, {row: other}), "box", "score")
        for row in rows:
            findings += self._mask(row, pairs.get(row))
            findings += self._keypoints(row, pairs.get(row))
        if findings.problems:
            findings.ties.clear()
        return findings

    def approximately(self, allowed: Tolerances) -> tuple[Findings, PictureChanges]:
        ours, theirs, rules = self.ours, self.trace.rows, self.reference.rules
        rows = self.trace.head.candidates(NO_SLACK).rows
        candidates = replace(rows, boxes=self.trace.placement.to_frame(rows.boxes))
        names = self.program.class_names
        both = Agreement(ours, theirs, rules, names, self.tolerances, allowed.overlap, candidates)
        findings = both.judge(self._typical, ("the compiled model", self.reference.name))
        return findings, changes_between(ours, theirs, both.pairs, rules, allowed.forgiven)

    def masks(self) -> Findings:
        """The mask head alone, at the compiled model's own boxes."""
        return sum((self._mask(row, None) for row in range(len(self.ours))), Findings())

    def keypoints(self) -> Findings:
        return sum((self._keypoints(row, None) for row in range(len(self.ours))), Findings())

    def _replayed(self) -> Findings:
        findings = self.replay.explain(self.ours, self.read_taps())
        # A bound that was hit is never an excuse, and neither is a lack of evidence.
        if not findings.problems and (self.found.limits_hit or not findings.ties):
            lone = len(self.ours) + len(self.trace.rows) - 2 * len(self.pairs)
            findings.problems.append(f"{lone} detections have no match on the other side")
        return findings

    def _typical(self, row: int, other: int) -> dict[str, float]:
        found, trace, wanted = self.found, self.trace, self.program.masks
        off = {}
        if found.masks is not None and wanted and trace.masks:
            ours, theirs = found.masks[row], trace.masks.found[other]
            off["mask"] = mean_distance(ours, theirs, found.boxes[row], trace, wanted)
        if found.keypoints is not None and trace.keypoints:
            off["keypoint"] = median_distance(found.keypoints[row], trace.keypoints.points[other])
        return off

    def _on_canvas(self, row: int) -> Array:
        """Exactly the box that the heads pooled, if the model's inner tensors can be had."""
        placement, box = self.trace.placement, self.found.boxes[row]
        exact = self.read_taps().get(taps.BOXES)
        if exact is None or largest(placement.to_frame(Upright(exact[[row]])).bounds - box) >= 0.01:
            return placement.to_canvas(box)
        return np.asarray(exact[row])

    def _mask(self, row: int, other: int | None) -> Findings:
        masks, wanted, stage = self.found.masks, self.program.masks, self.trace.masks
        findings, tolerance = Findings(), self.tolerances.mask
        if masks is None or wanted is None or stage is None:
            return findings

        def distance(theirs: Array) -> float:
            box = self.found.boxes[row]
            return mask_distance(masks[row], theirs, box, self.trace, wanted, tolerance)

        def replayed() -> float:
            return distance(stage.replay(self._on_canvas(row), int(self.found.labels[row])))

        off = replayed() if other is None else distance(stage.found[other])
        if off > tolerance and other is not None and self._changes_level(stage, row, other):
            off = replayed()
            findings.ties.append("a mask's box lies on the edge of two pooler levels")
        if off > tolerance:
            findings.problems.append(f"the mask of {self._name(row)} is off by {off:.3g}")
        return findings.measure(Distances(mask=off), "mask")

    def _changes_level(self, stage: MaskStage, row: int, other: int) -> bool:
        both = np.stack([self.trace.rows.boxes.bounds[other], self.found.boxes[row]])
        boxes = self.trace.placement.to_canvas(both)
        # Boxes are known here only to the rounding of a trip to the frame and back.
        margin = np.array([-1, -1, 1, 1], np.float32) * 1e-3
        return len(np.unique(stage.levels(np.concatenate([boxes - margin, boxes + margin])))) > 1

    def _keypoints(self, row: int, other: int | None) -> Findings:
        findings, stage = Findings(), self.trace.keypoints
        if self.found.keypoints is None or self.found.keypoint_scores is None or stage is None:
            return findings
        points, scores = self.found.keypoints[row], self.found.keypoint_scores[row]
        # Heatmaps round as masks do, so their values share that tolerance.
        within, height = self.tolerances.keypoint, self.tolerances.mask
        if other is not None:
            off = largest(points - stage.points[other])
            if off <= within and score_distance(scores, stage.scores[other]) <= height:
                return findings.measure(Distances(keypoint=off), "keypoint")
        box = self._on_canvas(row)
        if isinstance(stage, PredictedKeypoints):
            return self._predicted_keypoints(row, *stage.replay(box, self.ours.label(row)))
        off, shortfall = replay_keypoints(stage, self.trace.placement, box, points[:, :2], scores)
        if off > within or shortfall > height:
            text = f"a keypoint of {self._name(row)} is {shortfall:.3g} below its heatmap's peak"
            findings.problems.append(f"{text}, and {off:.3g} px off its lattice")
            if shortfall > height:  # it is another point, not a displaced one
                findings.lone += 1
        elif other is not None:
            findings.ties.append(
                "a keypoint has two equal peaks, or its box is on a lattice's edge"
            )
        return findings.measure(Distances(keypoint=off), "keypoint")

    def _predicted_keypoints(self, row: int, points: Array, scores: Array) -> Findings:
        assert self.found.keypoints is not None and self.found.keypoint_scores is not None
        findings, off = Findings(), largest(self.found.keypoints[row] - points)
        score_off = largest(self.found.keypoint_scores[row] - scores)
        if off > self.tolerances.keypoint or score_off > self.tolerances.mask:
            text = f"a keypoint of {self._name(row)} is off by {off:.3g} px"
            findings.problems.append(f"{text}, and its score by {score_off:.3g}")
        return findings.measure(Distances(keypoint=off), "keypoint")

    def _name(self, row: int) -> str:
        return self.ours.describe(row, self.program.class_names)
