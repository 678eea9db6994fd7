"""The results that the user's own code gives for a stage."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from detc.compiler.common.words import count
from detc.compiler.frontends.interface import StageTranslation
from detc.compiler.frontends.shared.user_code import find_function, running_user_code
from detc.compiler.reference import Array
from detc.compiler.reference.stages.readings import Results
from detc.compiler.spec.resources import Function
from detc.compiler.verification.evaluation.pipeline import as_array
from detc.runtime.model.carried import OF_A_HEAD
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.detections import Detections

_FORM = (
    "return a dict such as {'vector': ...}, with a row for each detection. That row may be None "
    "where the stage does not run"
)
_KNOWN = {
    "ran",
    "vector",
    "labels",
    "names",
    "scores",
    "values",
    "keypoints",
    "keypoint_scores",
    "text",
}


class OwnCode:
    def __init__(self, stage: StageTranslation, function: Function) -> None:
        self._about, self._function = stage.about, function
        self._place = stage.spec.at("verify.reference")
        with running_user_code(self._place, function, "the reference's file"):
            self._predict = find_function(self._place, function)
        self.name = function.name

    def on(self, frame: Pixels, found: Detections) -> Mapping[str, Any]:
        """It sees none of the compiled stages' results, so it cannot hand them back."""
        boxes = replace(found[:], stages={}, _carried=OF_A_HEAD)
        with running_user_code(self._place, self._function, f"`{self.name}`"):
            returned = self._predict(frame.copy(), boxes)
        if not isinstance(returned, Mapping):
            raise self._place.error(f"`{self.name}` gave no dict of a stage's results", _FORM)
        if unknown := sorted(map(str, returned.keys() - _KNOWN)):
            hint = f"a stage's results are among {', '.join(sorted(_KNOWN))}"
            raise self._place.error(f"`{self.name}` gave the unknown key `{unknown[0]}`", hint)
        given = {name: rows for name, rows in returned.items() if rows is not None}
        for name, rows in given.items():
            if (length := len(rows) if isinstance(rows, Sized) else 0) != len(found):
                wrong = f"{count(length, 'row')} of `{name}` for {count(len(found), 'detection')}"
                raise self._place.error(f"`{self.name}` gave {wrong}", _FORM)
        return given

    def row(self, given: Mapping[str, Any], row: int, like: Results, what: str) -> Results:
        """`like` has the results that the stage gives, and `what` describes the detection."""
        results: dict[str, Array] = {}
        for name, rows in given.items():
            if rows[row] is None:
                message = f"`{self.name}` gave None for {what}, on which the stage runs"
                raise self._place.error(message, "does `region` lack an `only` or a `threshold`?")
            if name == "names":
                results.setdefault("labels", _places([rows[row]], self._about.class_names)[0])
            elif name == "text":
                results["symbols"] = _places(
                    _symbols(str(rows[row]), self._about.alphabet), self._about.alphabet
                )
            elif name != "ran":
                results[name] = self._shaped(name, rows[row], like)
        if extra := results.keys() - like.keys():
            raise self._place.error(f"`{self.name}` gave `{min(extra)}`", "`read` gives none")
        return results

    def _shaped(self, name: str, values: Any, like: Results) -> Array:
        shape = like[name].shape if name in like else (-1,)
        try:
            array = as_array(values)
            has_no_third = name == "keypoints" and array.shape == (shape[0], 2)
            return array if has_no_third else array.reshape(shape)
        except (TypeError, ValueError):
            hint = f"each detection has {list(shape)} numbers"
            raise self._place.error(f"`{self.name}` gave `{name}` in another shape", hint) from None


def _symbols(text: str, alphabet: tuple[str, ...]) -> list[str]:
    """A symbol may have several characters."""
    found = []
    while text:
        found.append(max(filter(text.startswith, alphabet), key=len, default=text[0]))
        text = text[len(found[-1]) :]
    return found


def _places(words: list[str], known: tuple[str, ...]) -> Array:
    """One that is not known comes after them all."""
    return np.array([known.index(word) if word in known else len(known) for word in words], int)
