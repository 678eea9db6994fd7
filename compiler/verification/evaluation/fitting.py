"""What fitting costs: the compiled model's results, against the model on each picture as it is."""

from collections import Counter
from contextlib import suppress

import numpy as np

from detc.compiler.program.preprocess import Resize
from detc.compiler.reference import Rows, Trace
from detc.compiler.reference.interface import DoesNotFit
from detc.compiler.verification.data.loading import LoadedPicture
from detc.compiler.verification.measures.confidence import confident
from detc.compiler.verification.measures.matching import match, match_loosely
from detc.compiler.verification.reporting.parts import Fitting, Padding
from detc.compiler.verification.sides import Answers, Sides
from detc.runtime.model.metadata import InputFormat
from detc.runtime.pictures.inputs import Fit, fit_for
from detc.runtime.results.detections import Detections

# A model that does not resize would need memory by the picture's size, not by the spec's.
_MOST_UNRESIZED_PIXELS = 1 << 23
_UNKNOWN = "the model cannot run on some pictures as they are, so fitting's cost leaves them out"
_OWN_CODE = "on some pictures as they are, the model's own code changes the answer"


class FittingCost:
    def __init__(self, sides: Sides, fit: Fit, *, at_any_cost: bool) -> None:
        """`at_any_cost` runs even a huge picture as it is."""
        self._sides, self._reference, program = sides, sides.wanted.reference, sides.wanted.program
        self._takes_huge_ones = at_any_cost or program.the(Resize).rule is not None
        self._fitting = Fitting(fit_for(sides.metadata, fit))
        self.padding = Padding() if program.geometry.resized is None else None
        self.notes: set[str] = set()
        self._sizes: Counter[tuple[int, int]] = Counter()

    def add(self, answers: Answers) -> Trace | None:
        """Gives the reference's run on the picture as it is, if there can be one."""
        if answers.trace is None:
            return None
        picture = answers.picture
        self._sizes[picture.fitted.original] += 1
        alone = self._without_padding(picture, answers.trace)
        return self._unfitted(picture, answers.ours) if picture.fitted.changed else alone

    def summary(self) -> Fitting | None:
        if not self._fitting.pictures:
            return None
        self._fitting.better_frame = better_frame(self._sizes, self._sides.metadata.input)
        return self._fitting

    def _without_padding(self, picture: LoadedPicture, trace: Trace) -> Trace:
        if padding := self.padding:
            with suppress(DoesNotFit):
                alone = self._reference.run(picture.fitted.pixels, alone=True)
                unchanged = match(alone.rows, trace.rows, self._sides.allowed.distances)
                padding.detections += len(alone.rows)
                padding.unchanged += len(unchanged)
                return alone
        return trace

    def _unfitted(self, picture: LoadedPicture, ours: Detections) -> Trace | None:
        self._fitting.pictures += 1
        if picture.fitted.closer is not None:  # so not all were letterboxed
            self._fitting.fit = "auto"
        (height, width), content, trace = picture.fitted.original, picture.fitted.content, None
        if self._takes_huge_ones or height * width <= _MOST_UNRESIZED_PIXELS:
            with suppress(DoesNotFit):
                zoom = (height / content[0], width / content[1])
                trace = self._reference.run(picture.original, alone=True, zoom=zoom)
        if trace is None:
            self.notes.add(_UNKNOWN)
            return None
        if trace.departure:
            self.notes.add(_OWN_CODE)
        _add_picture(self._fitting, ours, trace.rows)
        return trace


def _add_picture(fitting: Fitting, ours: Detections, theirs: Rows) -> None:
    """Both are in the picture's own pixels."""
    rows = Rows(ours._shapes, ours.scores, ours.labels)
    pairs = match_loosely(rows, theirs, {})
    is_confident = confident(theirs.scores)
    fitting.detections += len(theirs)
    fitting.found += len(pairs)
    fitting.confident += int(is_confident.sum())
    fitting.confident_found += int(is_confident[list(pairs.values())].sum())
    fitting.added += len(rows) - len(pairs)
    for row, other in pairs.items():
        fitting.score = max(fitting.score, abs(float(rows.scores[row] - theirs.scores[other])))


def better_frame(sizes: Counter[tuple[int, int]], frame: InputFormat) -> tuple[int, int] | None:
    """The size of most pictures. Where they differ, one that nine in ten fit into unshrunk."""
    ((commonest, count),) = sizes.most_common(1)
    if 2 * count <= sizes.total():
        height, width = np.percentile(list(sizes.elements()), 90, axis=0, method="higher").tolist()
        commonest = (height, width)
    return None if commonest == (frame.height, frame.width) else commonest
