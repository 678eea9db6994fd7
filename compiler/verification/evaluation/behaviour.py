"""Whether a description's detections behave like objects: they move when the picture moves.

A head that is read wrongly gives boxes that keep their place in the frame, or that jump about.
This cannot confirm a spec, since one with the wrong colour order still finds objects.
"""

from dataclasses import replace

import numpy as np

from detc.compiler.common.words import count
from detc.compiler.frontends.interface import Translation
from detc.compiler.reference import Array, Rows, Trace
from detc.compiler.verification.reporting.parts import Behaviour
from detc.compiler.verification.verdict import Check, Result
from detc.runtime.pictures.loading import Pixels, resize_planes
from detc.runtime.results.boxes import Upright

_SHARE_OF_EACH_SIDE = 0.8
# Where the close-ups lie, as x and y in the room that is left. Each shifts the two axes unequally,
# or swapped axes and a wrong scale would follow too. None is mirrored: text has a direction.
_PLACES = ((1, 0), (0, 1), (1, 0.3), (0.3, 1))
_SAME_BOX = 0.6
_BEST_OF_A_PICTURE, _FEW, _PLENTY = 10, 12, 80
_LEAST_SHARE = 0.4
"""Right specs of 19 published files gave 0.5 to 1, and boxes that were misread under 0.32."""
_CLEARLY_BETTER = 0.05
_SUSPECTS = (
    "check the `strides` and their order, the `format` and `units` of `boxes`, the `grid` and the "
    "formulas, and the order of the steps in `head`. For random weights, add "
    "`verify { description = trusted }`"
)


class CloseUps:
    """Runs the reference on shifted close-ups of the first pictures."""

    def __init__(self, wanted: Translation) -> None:
        self._reference = wanted.reference
        self.summary, self._pictures = Behaviour(), 0

    def add(self, pixels: Pixels, trace: Trace) -> None:
        """While there is little evidence, a picture gets a close-up at each place."""
        if not len(trace.rows) or self.summary.detections >= _PLENTY:
            return
        self._pictures += 1
        for turn in range(len(_PLACES) if self.summary.detections < _FEW else 1):
            self._compare(pixels, trace, _PLACES[(self._pictures + turn) % len(_PLACES)])

    def _compare(self, pixels: Pixels, trace: Trace, place: tuple[float, float]) -> None:
        """All in the part of the frame that the model is given."""
        size, origin = np.array(trace.placement.source[::-1]), trace.placement.origin.astype(int)
        sides = np.maximum(size * _SHARE_OF_EACH_SIDE, 1).astype(int)
        corner, close_up = ((size - sides) * place).astype(int), pixels.copy()
        window = pixels[_region(origin + corner, sides)]
        close_up[_region(origin, size)] = resize_planes(window, *trace.placement.source)
        whole = _upright(trace.rows, origin, size)
        near = _upright(self._reference.run(close_up).rows, origin, size)

        # Where each of the whole picture's boxes should be in the close-up, if it is an object.
        expected = whole.boxes.shifted(-corner).scaled(size / sides)
        in_view = expected.clipped(size).sides.prod(1) >= expected.sides.prod(1) / 2
        same_class = np.asarray(whole.labels)[:, None] == near.labels
        follows = (np.nan_to_num(expected.clipped(size).overlap(near.boxes)) * same_class)[in_view]
        stays = (np.nan_to_num(whole.boxes.overlap(near.boxes)) * same_class)[in_view]
        # A box that is larger than a close-up is about the scene, and is right to stay.
        are_scenes = _is_the_scene(whole, size)[in_view, None] & _is_the_scene(near, size)
        follows = np.where(are_scenes, np.maximum(follows, stays), follows)
        stays = np.where(are_scenes, follows, stays)
        # Either view may find more, so the one with fewer is looked for in the other.
        axis = 1 if in_view.sum() <= len(near) else 0
        self._count(*(each.max(axis, initial=0)[:_BEST_OF_A_PICTURE] for each in (follows, stays)))

    def _count(self, follows: Array, stays: Array) -> None:
        """A box that fits both ways, as one around the whole frame does, says nothing."""
        is_found = np.maximum(follows, stays) >= _SAME_BOX
        followed = int((is_found & (follows > stays + _CLEARLY_BETTER)).sum())
        stayed = int((is_found & (stays > follows + _CLEARLY_BETTER)).sum())
        self.summary = Behaviour(
            self.summary.detections + followed + stayed + int((~is_found).sum()),
            self.summary.followed + followed,
            self.summary.stayed + stayed,
        )

    def result(self) -> Result:
        found = self.summary
        # In a crowd of wrong boxes, as many stay by chance as follow by chance.
        if found.followed - found.stayed >= max(1, _LEAST_SHARE * found.detections):
            return Result.of(Check.BEHAVIOUR)
        recur = f"{found.followed:,} of {count(found.detections, 'detection')}"
        doubt = (
            f"the detections do not behave like objects. When a picture is shifted, only {recur} "
            f"move with it, and {found.stayed:,} stay where they were: {_SUSPECTS}"
        )
        if found.detections < _FEW:
            doubt = (
                "there are too few detections to tell whether they behave like objects: use more "
                f"pictures that show the model's objects. If these do, {_SUSPECTS}"
            )
        return Result.of(Check.BEHAVIOUR, doubts=[doubt])


def _is_the_scene(rows: Rows, size: Array) -> Array:
    return np.asarray(rows.boxes.sides.prod(1) > (size * _SHARE_OF_EACH_SIDE).prod())


def _region(corner: Array, sides: Array) -> tuple[slice, slice]:
    (left, top), (right, bottom) = corner, corner + sides
    return slice(top, bottom), slice(left, right)


def _upright(rows: Rows, origin: Array, size: Array) -> Rows:
    return replace(rows, boxes=Upright(rows.boxes.bounds).shifted(-origin).clipped(size))
