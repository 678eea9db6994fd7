"""Holds the spec to the user's own code, which gets the very pixels that the model gets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detc.compiler.frontends.interface import Translation
from detc.compiler.reference import Array, Rows, Trace
from detc.compiler.verification.data.dataset import Pipeline
from detc.compiler.verification.evaluation.outside import Given, OutsideResults
from detc.compiler.verification.verdict import Check, Result
from detc.runtime.errors import DetcError, first_line
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.boxes import Upright, boxes_of

_FORM = "it must return boxes [N,4] as corners, scores [N] and whole labels [N]"
_NEEDED = ("boxes", "scores", "labels")
# Cutting a number off moves it by less than this.
_WHOLE_PIXEL = 1.0


class OwnPipeline:
    def __init__(self, wanted: Translation, pipeline: Pipeline) -> None:
        self._suspects, self._pipeline = wanted.suspects, pipeline
        self._results = OutsideResults(wanted, "your code")
        self.summary = self._results.summary

    def add(self, picture: str, pixels: Pixels, trace: Trace) -> None:
        given, ours = predicted(self._pipeline, pixels), trace.rows
        if isinstance(given.rows.boxes, Upright):
            ours = replace(ours, boxes=Upright(ours.boxes.bounds))
        elif isinstance(ours.boxes, Upright):
            name = self._pipeline.name
            raise DetcError(f"`{name}` gives rotated boxes, and `head` has no `angle`")
        if len(given.rows) and not self.summary.whole_pixels and _are_cut_off(given.rows, ours):
            self.summary.whole_pixels = True
            self._results.allow_for_rounding(pixels=_WHOLE_PIXEL)
        self._results.add(picture, trace, given)

    def result(self) -> Result:
        objection = f"the spec does not describe `{self._pipeline.name}`: {self._suspects}"
        return self._results.result(Check.YOUR_CODE, objection)


def predicted(pipeline: Pipeline, pixels: Pixels) -> Given:
    """It returns three arrays, or a dict that may also have `masks`, `keypoints` and `values`."""
    whole = pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).clip(0, 255)
    returned, name = pipeline.predict(np.array(whole, np.uint8)), pipeline.name
    named = returned if isinstance(returned, Mapping) else {}
    rows = _rows(name, [named[key] for key in _NEEDED if key in named] if named else returned)
    masks, keypoints = (_for_each(name, named, key, len(rows)) for key in ("masks", "keypoints"))
    return Given(
        rows,
        [None if mask is None else mask > 0.5 for mask in masks],
        [None if points is None else points[:, :2] for points in keypoints],
        _values(name, named, len(rows)),
        pipeline.drops_empty_masks,
    )


def _rows(name: str, returned: Any) -> Rows:
    try:
        boxes, scores, labels = map(as_array, returned)
    except (TypeError, ValueError) as error:
        raise DetcError(f"`{name}` gave no three arrays ({first_line(error)}): {_FORM}") from None
    boxes = boxes if boxes.size else np.zeros((0, 4))
    scores, labels = scores.ravel(), labels.ravel()
    if boxes.shape not in ((len(scores), 4), (len(scores), 5)) or len(labels) != len(scores):
        shapes = ", ".join(str(list(array.shape)) for array in (boxes, scores, labels))
        raise DetcError(f"`{name}` gave {shapes}: {_FORM}")
    if (labels % 1 != 0).any() or not np.isfinite([*boxes.ravel(), *scores]).all():
        raise DetcError(f"`{name}` gave NaN, infinity or a label that is not whole: {_FORM}")
    return Rows(boxes_of(boxes), scores, labels.astype(int))


def _values(name: str, returned: Mapping[str, Any], count: int) -> Array | None:
    if returned.get("values") is None or not count:
        return None
    try:
        return as_array(returned["values"]).reshape(count, -1)
    except (TypeError, ValueError):
        raise DetcError(f"`{name}` gave no `values` for each of its {count} boxes") from None


def _for_each(name: str, returned: Mapping[str, Any], key: str, count: int) -> list[Array | None]:
    if returned.get(key) is None or not count:
        return [None] * count
    try:
        array = as_array(returned[key])
        return list(
            array.reshape(count, array.shape[-2], array.shape[-1])
        )  # torchvision's masks are [N,1,H,W]
    except (TypeError, ValueError, IndexError):
        form = "masks are [N,H,W] over the picture, and keypoints [N,P,2 or 3]"
        raise DetcError(f"`{name}` gave no `{key}` for each of its {count} boxes: {form}") from None


def as_array(values: Any) -> Array:
    """A torch tensor may be on a GPU, or carry a gradient."""
    plain = values.detach().cpu().double() if hasattr(values, "detach") else values
    return np.asarray(plain, np.float64)


def _are_cut_off(theirs: Rows, ours: Rows) -> bool:
    """Boxes that are clipped on all sides are whole on our side too."""
    return not (theirs.boxes.numbers % 1).any() and bool((ours.boxes.numbers % 1).any())
