"""One detection's crop, as its publisher would cut it with OpenCV."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from detc.compiler.reference.rows import Array
from detc.compiler.spec.schema.stage import Box, Region
from detc.runtime.errors import DetcError
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.detections import Detections
from detc.runtime.system.libraries import require

# float32 may put a corner so many pixels, or a warped pixel so many levels, across a rounding step.
_CORNER_SLACK, _LEVEL_SLACK = 1e-3, 0.02


@dataclass(frozen=True)
class Crop:
    pixels: Pixels
    to_frame: Array
    """[2,3]: from its own pixels."""


@dataclass(frozen=True)
class Cutter:
    region: Region
    size: tuple[int, int]
    """The crop's width and height."""

    @property
    def is_a_slice(self) -> bool:
        return self.region.box.snap != "none"

    def crops(self, frame: Pixels, found: Detections, row: int) -> Iterator[Crop]:
        """The crop, and then what it would be if numbers near a step had rounded otherwise."""
        if self.is_a_slice:
            yield from self._slices(frame, found.boxes[row].astype(float))
            return
        matrix = (
            self._aligning(found, row) if self.region.align.template else self._warp(found, row)
        )
        yield Crop(self._warped(frame, matrix), matrix)
        unrounded = self._warped(frame.astype(np.float32), matrix)
        for nudge in (-_LEVEL_SLACK, _LEVEL_SLACK):
            yield Crop(np.rint(unrounded + nudge).astype(np.uint8), matrix)

    def _slices(self, frame: Pixels, box: Array) -> Iterator[Crop]:
        rule, nudges = self.region.box, [np.zeros(4)]
        if rule.shift or rule.scale or rule.aspect == "grow":
            centre, sides = _changed(rule, (box[:2] + box[2:]) / 2, box[2:] - box[:2], 0, self.size)
            box = np.r_[centre - sides / 2, centre + sides / 2]
            nudges += map(np.array, itertools.product((-_CORNER_SLACK, _CORNER_SLACK), repeat=4))
        whole, limits = np.rint if rule.snap == "round" else np.floor, frame.shape[1::-1] * 2
        each = (tuple(whole(box + nudge).clip(0, limits).astype(int)) for nudge in nudges)
        for left, top, right, bottom in dict.fromkeys(each):
            part, (width, height) = frame[top:bottom, left:right], self.size
            pixels = np.zeros((height, width, frame.shape[2]), np.uint8)
            if part.size:
                pixels = require("cv2").resize(part, self.size).reshape(pixels.shape)
            steps = np.maximum([right - left, bottom - top], 0) / self.size
            yield Crop(pixels, np.c_[np.diag(steps), [left, top]])

    def _warp(self, found: Detections, row: int) -> Array:
        rule, box = self.region.box, found.boxes[row].astype(float)
        centre, sides, angle = (box[:2] + box[2:]) / 2, box[2:] - box[:2], 0.0
        if found.rotated_boxes is not None:
            centre, sides, (angle,) = np.split(found.rotated_boxes[row].astype(float), [2, 4])
        if rule.turn and found.keypoints is not None:
            first, second = found.keypoints[row, rule.turn, :2].astype(float)
            angle = math.radians(rule.angle or 0) + math.atan2(*(second - first)[::-1])
        centre, sides = _changed(rule, centre, sides, angle, self.size)
        steps = _rotation(angle) * (sides / self.size)
        return np.asarray(np.c_[steps, centre - steps @ self.size / 2])

    def _aligning(self, found: Detections, row: int) -> Array:
        """By least squares for a, b and the shift in (ax - by, bx + ay), which is then undone."""
        assert found.keypoints is not None
        points = found.keypoints[row, :, :2].astype(float)
        if not np.ptp(points, axis=0).any():
            return np.asarray(np.c_[np.zeros((2, 2)), points[0]])
        equations = [line for x, y in points for line in ([x, -y, 1, 0], [y, x, 0, 1])]
        goals = np.ravel(np.array(self.region.align.template, float))
        a, b, *shift = np.linalg.lstsq(np.array(equations), goals, rcond=None)[0]
        back = np.linalg.pinv(np.array([[a, -b], [b, a]]))
        return np.asarray(np.c_[back, -back @ shift])

    def _warped(self, frame: Pixels, to_frame: Array) -> Pixels:
        cv2 = require("cv2")
        if int(cv2.__version__.partition(".")[0]) < 5:
            raise DetcError(
                f"OpenCV {cv2.__version__} warps in steps of 1/32 pixel, and a stage as OpenCV 5 "
                "does: to verify it, run `pip install -U opencv-python-headless`"
            )
        border = cv2.BORDER_REPLICATE if self.region.box.border == "repeat" else cv2.BORDER_CONSTANT
        how = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": border}
        # Channel by channel, since it warps only 1, 3 or 4 in floats.
        planes = [frame] if frame.shape[2] in (3, 4) else np.moveaxis(frame, 2, 0)
        each = (cv2.warpAffine(np.ascontiguousarray(x), to_frame, self.size, **how) for x in planes)
        return np.dstack(list(each))


def _rotation(angle: float) -> Array:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _changed(
    rule: Box, centre: Array, sides: Array, angle: float, size: tuple[int, int]
) -> tuple[Array, Array]:
    centre = centre + _rotation(angle) @ (sides * (rule.shift or 0))
    if rule.aspect == "grow":
        sides = np.multiply(size, (sides / size).max())
    return centre, sides * (rule.scale or 1)
