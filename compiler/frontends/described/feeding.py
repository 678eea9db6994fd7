"""What an ONNX network takes: its picture, in the file's own form, and any further inputs."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from detc.compiler.common.places import Place
from detc.compiler.program import Size
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import INPUTS
from detc.grammar.diagnostics import suggest

Sides = tuple[int | None, ...]
"""None for an axis that is free."""

_PIXEL_TYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.UINT8)
_USUAL_CHANNELS = (1, 3, 4)
_FORMS = "give a number, a list, `ones`, `width_height` or `height_width`"


@dataclass(frozen=True)
class PictureInput:
    name: str
    takes_bytes: bool
    channels_last: bool
    has_a_batch_axis: bool
    batch: int | None
    channels: int | None
    size: Sides

    def shape(self, batch: int, channels: int, size: Size) -> tuple[int, ...]:
        sides = (*size, channels) if self.channels_last else (channels, *size)
        return (batch, *sides) if self.has_a_batch_axis else sides


def picture_input(
    file_name: str, graph: ir.Graph, channels: int, place: Place, further: Collection[str] = ()
) -> PictureInput:
    """The input of pixels with the most axes, unless the spec calls it a `further` one."""
    inputs = [value for value in graph.inputs if not value.is_initializer()]
    fitting = [v for v in inputs if v.dtype in _PIXEL_TYPES and len(sides_of(v)) in (3, 4)]
    if not fitting:
        message = f"{file_name} takes {', '.join(map(_described, inputs)) or 'no input'}"
        raise place.error(message, "a picture is float32, float16 or uint8, with 3 or 4 axes")
    value = max(
        fitting,
        key=lambda v: (as_a_word(v.name) not in further, len(sides_of(v)), channels in sides_of(v)),
    )
    *batch, first, middle, last = sides_of(value)
    if channels in (first, last):
        is_last = first != channels
    else:
        is_last = last in _USUAL_CHANNELS and first not in _USUAL_CHANNELS
    return PictureInput(
        value.name or "",
        takes_bytes=value.dtype == ir.DataType.UINT8,
        channels_last=is_last,
        has_a_batch_axis=bool(batch),
        batch=batch[0] if batch else 1,
        channels=last if is_last else first,
        size=(first, middle) if is_last else (middle, last),
    )


@dataclass(frozen=True)
class FurtherInputs:
    spec: Spec
    graph: ir.Graph
    """With only the inputs that are needed."""
    picture: PictureInput

    def require_known(self, file_name: str, declared: list[str]) -> None:
        """`declared` are all of the file's."""
        known = [as_a_word(name) for name in declared if name != self.picture.name]
        for name in self.spec.settings.model.inputs or {}:
            if name not in known:
                message = f"{file_name} has no further input `{name}`"
                raise self.spec.at(f"{INPUTS}.{name}").error(
                    message, suggest(name, known) or "remove it"
                )
        given = self.spec.settings.model.inputs or {}
        if missing := [v for v in self._needed() if as_a_word(v.name) not in given]:
            example = ", ".join(f"{as_a_word(value.name)} = ..." for value in missing)
            message = f"{file_name} also takes {', '.join(map(_described, missing))}"
            raise self.spec.at("model.onnx").error(message, f"add `inputs({example})`: {_FORMS}")

    def arrays(self, batch: int, canvas: Size) -> dict[str, NDArray[Any]]:
        return {value.name or "": self._array(value, batch, canvas) for value in self._needed()}

    def _needed(self) -> list[ir.Value]:
        return [value for value in self.graph.inputs if value.name != self.picture.name]

    def _array(self, value: ir.Value, batch: int, canvas: Size) -> NDArray[Any]:
        name = as_a_word(value.name)
        written, place = (
            (self.spec.settings.model.inputs or {})[name],
            self.spec.at(f"{INPUTS}.{name}"),
        )
        words = {"ones": 1, "width_height": canvas[::-1], "height_width": canvas}
        try:
            numbers = np.array(
                words[written.lower()] if isinstance(written, str) else written, float
            )
        except (KeyError, ValueError, TypeError):
            raise place.error(f"`{name}` cannot take this value", _FORMS) from None
        typed = numbers.astype((value.dtype or ir.DataType.FLOAT).numpy())
        try:
            shaped = np.broadcast_to(typed, self._shape(value, numbers.shape, batch, canvas))
        except ValueError:
            raise place.error(f"this does not fill {_described(value)}", _FORMS) from None
        if typed.dtype.kind != "f" and (typed != numbers).any():
            raise place.error(f"this does not fit {_described(value)}", "give whole numbers")
        return shaped.copy()

    def _shape(
        self, value: ir.Value, given_shape: tuple[int, ...], batch: int, canvas: Size
    ) -> list[int]:
        """A free axis is the batch, the value's own, or one of a mask that covers the canvas."""
        sides = list(sides_of(value)) if value.shape is not None else [*given_shape]
        if len(sides) > len(given_shape) and sides[0] in (None, self.picture.batch):
            sides[0] = batch
        usual = (1,) * len(sides) + (canvas if len(sides) > 2 and not given_shape else given_shape)
        return [side or usual[axis - len(sides)] for axis, side in enumerate(sides)]


def sides_of(value: ir.Value) -> Sides:
    return tuple(side if isinstance(side, int) and side > 0 else None for side in value.shape or ())


def _described(value: ir.Value) -> str:
    dtype = value.dtype.numpy().name if value.dtype else "any type"
    return f"`{value.name}`, {dtype} [{', '.join(str(side or '?') for side in sides_of(value))}]"


def as_a_word(name: str | None) -> str:
    """A spec can write only words before `=`, so `input.1` is `input_1`."""
    word = re.sub(r"\W", "_", name or "")
    return f"_{word}" if word.isdigit() else word
