"""What a stage's outputs mean for one crop, and how far other results are from that.

A result that is a choice among maxima is as far off as the scores would have to be, for that choice
to win. So either of two tied maxima is right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from detc.compiler.reference.rows import Array

Results = Mapping[str, Array]
"""One detection's, by the attributes of `StageResults`."""
Distances = dict[str, float]
"""By the kind of tolerance: `vector`, `score` or `keypoint`."""

_NO_LENGTH = 1e-6


class Reading(Protocol):
    @property
    def scores(self) -> Array:
        """All that it chooses among."""

    def results(self) -> Results:
        """The first is the main one, and the others go with it."""

    def distances(self, given: Results) -> Distances:
        """`given` has the main result, and may lack the others."""


def score_distance(given: Array | float, expected: Array | float, among: Array) -> float:
    """As a share of the largest number, where that is above 1."""
    scale = max(1, abs(among).max(initial=0))
    return float(abs(np.subtract(given, expected)).max(initial=0) / scale)


def _regret(best: Array | float, chosen: Array | float, among: Array) -> float:
    """Each of the two need move only half the way."""
    return score_distance(best, chosen, among) / 2


@dataclass(frozen=True)
class Vector:
    vector: Array
    scores = np.zeros(0)

    def results(self) -> Results:
        return {"vector": self.vector}

    def distances(self, given: Results) -> Distances:
        length = max(float(np.linalg.norm(self.vector)), _NO_LENGTH)
        return {"vector": float(np.linalg.norm(given["vector"] - self.vector)) / length}


@dataclass(frozen=True)
class Values:
    scores: Array

    def results(self) -> Results:
        return {"values": self.scores}

    def distances(self, given: Results) -> Distances:
        return {"score": score_distance(given["values"], self.scores, self.scores)}


@dataclass(frozen=True)
class BestClass:
    scores: Array

    def results(self) -> Results:
        return {"labels": np.array(self.scores.argmax()), "scores": np.array(self.scores.max())}

    def distances(self, given: Results) -> Distances:
        if not 0 <= (label := int(given["labels"])) < len(self.scores):
            return {"score": np.inf}
        best, among = self.scores.max(), self.scores
        off = score_distance(given.get("scores", best), best, among)
        return {"score": max(off, _regret(best, among[label], among))}


@dataclass(frozen=True)
class Points:
    keypoints: Array
    """[P,3] in the frame."""
    scores: Array

    def results(self) -> Results:
        return {"keypoints": self.keypoints, "keypoint_scores": self.scores}

    def distances(self, given: Results) -> Distances:
        points, scores = given["keypoints"], given.get("keypoint_scores", self.scores)
        return {
            "keypoint": float(abs(points - self.keypoints[:, : points.shape[1]]).max()),
            "score": score_distance(scores, self.scores, self.scores),
        }


@dataclass(frozen=True)
class Peaks:
    maps: Sequence[Array]
    """One of [P,h,w], or for SimCC [P,w] and [P,h]."""
    to_frame: Array
    """[2,3]: from a place among the cells."""
    refines: bool

    @property
    def scores(self) -> Array:
        return np.concatenate([each.ravel() for each in self.maps])

    def results(self) -> Results:
        places = self._best_cells() + self._quarters(self._best_cells())
        return {
            "keypoints": np.c_[self._in_frame(places), np.ones(len(places))],
            "keypoint_scores": np.min(self._heights(self._best_cells()), axis=0),
        }

    def distances(self, given: Results) -> Distances:
        points, steps, best = given["keypoints"][:, :2], self.to_frame[:, :2], self._best_cells()
        lengths = (steps**2).sum(0)
        # In a crop of no width, every cell lies at one place.
        places = np.where(
            lengths > _NO_LENGTH,
            (points - self.to_frame[:, 2]) @ steps / lengths.clip(_NO_LENGTH),
            best + self._quarters(best),
        )
        cells = np.rint(np.nan_to_num(places)).clip(0, self._counts - 1).astype(int)
        quarters = (np.rint(4 * (places - cells)).clip(-1, 1) / 4) * self.refines
        is_other = quarters != self._quarters(cells)
        slopes = np.where(self._is_inner(cells), abs(self._slopes(cells)), np.inf)[is_other]
        highest, among = self._heights(best), self.scores
        off = [_regret(highest, self._heights(cells), among), _regret(slopes, 0, among)]
        if "keypoint_scores" in given:
            off.append(score_distance(given["keypoint_scores"], highest.min(0), among))
        apart = abs(self._in_frame(cells + quarters) - points).max()
        return {"keypoint": float(apart), "score": max(off)}

    @property
    def _counts(self) -> Array:
        is_simcc = len(self.maps) == 2
        return np.array([x.shape[1] for x in self.maps] if is_simcc else self.maps[0].shape[:0:-1])

    def _best_cells(self) -> Array:
        """[P,2] as x, y."""
        if len(self.maps) == 2:
            return np.stack([lines.argmax(1) for lines in self.maps], axis=1)
        best = (np.unravel_index(plane.argmax(), plane.shape) for plane in self.maps[0])
        return np.array([(x, y) for y, x in best])

    def _heights(self, cells: Array) -> Array:
        """[1 or 2,P]."""
        each, (x, y) = np.arange(len(cells)), cells.clip(0, self._counts - 1).T
        if len(self.maps) == 2:
            return np.stack([self.maps[0][each, x], self.maps[1][each, y]])
        return np.asarray(self.maps[0][None, each, y, x])

    def _is_inner(self, cells: Array) -> Array:
        return np.asarray((cells > 0) & (cells < self._counts - 1))

    def _slopes(self, cells: Array) -> Array:
        steps = np.eye(2, dtype=int)
        return np.stack(
            [self._heights(cells + s)[0] - self._heights(cells - s)[0] for s in steps], 1
        )

    def _quarters(self, cells: Array) -> Array:
        return np.asarray(np.sign(self._slopes(cells)) * self._is_inner(cells) * self.refines / 4)

    def _in_frame(self, places: Array) -> Array:
        return np.asarray(places @ self.to_frame[:, :2].T + self.to_frame[:, 2])


@dataclass(frozen=True)
class Text:
    scores: Array
    """[T,symbols + 1], with the blank last."""

    def results(self) -> Results:
        best, blank = self.scores.argmax(1), self.scores.shape[1] - 1
        kept = best[(best != blank) & (np.diff(best, prepend=-1) != 0)]
        return {"symbols": np.pad(kept, (0, len(best) - len(kept)), constant_values=-1)}

    def distances(self, given: Results) -> Distances:
        """Of all the paths that spell the given text, that whose worst step falls least short."""
        symbols, blank = given["symbols"][given["symbols"] >= 0], self.scores.shape[1] - 1
        if (symbols >= blank).any():
            return {"score": np.inf}
        states = np.full(2 * len(symbols) + 1, blank)
        states[1::2] = symbols
        may_skip_a_blank = np.r_[False, False, states[2:] != states[:-2]][: len(states)]
        worst = np.r_[0, np.full(len(states) - 1, np.inf)]
        for step in self.scores:
            before, two_before = (np.r_[[np.inf] * n, worst][: len(states)] for n in (1, 2))
            ways = np.minimum(
                np.minimum(worst, before), np.where(may_skip_a_blank, two_before, np.inf)
            )
            worst = np.maximum(ways, step.max() - step[states])
        return {"score": _regret(worst[-2:].min(), 0, self.scores)}
