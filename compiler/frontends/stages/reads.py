"""Holds each step of `read` to the shapes of the outputs that it takes."""

import math
from collections.abc import Sequence

from detc.compiler.common.errors import SpecError
from detc.compiler.common.formulas import Variable
from detc.compiler.frontends.described.naming import Shapes, Written, listed, tensor_for
from detc.compiler.program import stages
from detc.compiler.spec import resources
from detc.compiler.spec.schema.stage import READ_STEPS
from detc.compiler.spec.spec import Spec


def written_outputs(spec: Spec) -> dict[str, list[Written]]:
    """By the name of each step that is used."""
    found: dict[str, list[Written]] = {}
    for step in (step for step in READ_STEPS if spec.uses(f"read.{step}")):
        written = getattr(spec.settings.read, step).output
        if step == "peaks" and spec.settings.read.peaks.form == "simcc" and written is None:
            written = [0, 1]
        found[step] = written if isinstance(written, list) else [written]
    return found


class Reads:
    def __init__(self, spec: Spec, shapes: Shapes, declared: Sequence[str]) -> None:
        self._spec, self._shapes, self._given = spec, shapes, spec.settings.read
        self.outputs = {
            step: tuple(tensor_for(spec, f"read.{step}", one, declared, shapes) for one in each)
            for step, each in written_outputs(spec).items()
        }

    def all(self) -> tuple[stages.Read, ...]:
        readers = {
            "vector": lambda outputs: stages.Vector(outputs, self._given.vector.unit),
            "classes": lambda outputs: stages.BestClass(outputs, self._given.classes.function),
            "values": lambda outputs: stages.Values(outputs, self._given.values.function),
            "points": self._points,
            "peaks": self._peaks,
            "text": self._text,
        }
        return tuple(readers[step](outputs) for step, outputs in self.outputs.items())

    def class_names(self) -> tuple[str, ...]:
        if "classes" not in self.outputs:
            return ()
        count = self._numbers("classes")
        if (given := resources.class_count(self._spec)) not in (None, count):
            raise self._misfit(
                "classes", f"`model` has {given} classes", "give one for each number"
            )
        return tuple(resources.class_names(self._spec) or map(str, range(count)))

    def _points(self, outputs: tuple[str, ...]) -> stages.Read:
        given = self._given.points
        assert given.count
        if (wanted := given.count * given.values) != self._numbers("points"):
            raise self._misfit(
                "points", f"these are {wanted} numbers", "check `count` and `values`"
            )
        at = given.at or Variable("xy")
        return stages.Points(outputs, given.count, at, given.third if given.values == 3 else "none")

    def _peaks(self, outputs: tuple[str, ...]) -> stages.Read:
        shapes = [self._shapes[name] for name in outputs]
        if self._given.peaks.form == "heatmap":
            if list(map(len, shapes)) != [4]:
                raise self._misfit("peaks", "a heatmap is [1,points,h,w]", "try `form = simcc`")
            return stages.HeatPeaks(outputs, self._given.peaks.refine == "quarter")
        if list(map(len, shapes)) != [3, 3] or shapes[0][1] != shapes[1][1]:
            raise self._misfit("peaks", "`simcc` reads two of [1,points,n]", "name x's and y's")
        return stages.AxisPeaks(outputs)

    def _text(self, outputs: tuple[str, ...]) -> stages.Read:
        columns, blank = len(resources.alphabet(self._spec)) + 1, self._given.text.blank
        if self._shapes[outputs[0]][-1] != columns:
            reason = f"the alphabet and the blank are {columns} columns"
            raise self._misfit("text", reason, "does the alphabet lack a space, or hold the blank?")
        blank = {"first": 0, "last": columns - 1}[blank] if isinstance(blank, str) else blank
        if blank >= columns:
            raise self._misfit("text", f"the blank is column {blank}", "they count from 0")
        return stages.Text(outputs, columns, blank)

    def _numbers(self, step: str) -> int:
        return sum(math.prod(self._shapes[name]) for name in self.outputs[step])

    def _misfit(self, step: str, reason: str, hint: str) -> SpecError:
        gives = listed({name: self._shapes[name] for name in self.outputs[step]})
        return self._spec.at(f"read.{step}").error(f"{reason}, and the network gives {gives}", hint)
