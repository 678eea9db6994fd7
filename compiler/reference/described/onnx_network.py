"""An ONNX file's network, fed as the spec says. It uses none of the compiler's surgery on it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import onnx
import onnx.inliner
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.described.running import PICKS, SCORES, Runnable, with_forced_tops
from detc.compiler.reference.interface import Scorer
from detc.compiler.reference.rows import Array
from detc.compiler.reference.steps.placing import Size
from detc.compiler.spec.spec import Spec


class OnnxNetwork:
    """It computes only these `tensors`, so an NMS that comes after them is left out."""

    def __init__(self, file: onnx.ModelProto, spec: Spec, tensors: Sequence[str]) -> None:
        self._outputs = [value.name for value in file.graph.output]
        self._proto = _up_to(onnx.inliner.inline_local_functions(file), tensors)
        _in_float32(self._proto.graph)
        self._further, given = spec.settings.model.inputs or {}, spec.settings.input
        (picture,) = (v for v in self._proto.graph.input if _word(v.name) not in self._further)
        self._picture, sides = picture, _sides(picture)
        self._has_channels_last = sides[-1] == given.channels != sides[-3]
        # A batch that is fixed at the spec's is filled with copies.
        self._copies = given.batch if sides[:-3] == [given.batch] else 1

    def __call__(self, canvas: Tensor) -> Raw:
        return self._of_one_picture(self.for_a_batch(canvas))

    def for_a_batch(self, canvas: Tensor) -> Raw:
        """The outputs as the file gives them, with a batch axis or without."""
        return self._plain(self._feeds(canvas))

    def declared(self, raw: Raw) -> Sequence[str]:
        return self._outputs

    def inner_tops(self, canvas: Tensor, read: Callable[[Raw], Scorer]) -> "_Tops":
        return _Tops(partial(self._with_picks, canvas), read)

    @cached_property
    def _any_size(self) -> onnx.ModelProto:
        """A file may declare sizes that are not the only ones that it runs at."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self._proto)
        for value in proto.graph.input:
            value.type.tensor_type.ClearField("shape")
        return proto

    @cached_property
    def _plain(self) -> Runnable:
        return Runnable(self._any_size)

    @cached_property
    def _forced(self) -> tuple[Runnable, int]:
        return with_forced_tops(self._any_size)

    def _feeds(self, canvas: Tensor) -> Raw:
        pixels, size = torch.cat([canvas] * self._copies), (canvas.shape[2], canvas.shape[3])
        if self._picture.type.tensor_type.elem_type == TensorProto.UINT8:
            pixels = pixels.round().clamp(0, 255).byte()
        pixels = pixels.movedim(1, -1) if self._has_channels_last else pixels
        others = (value for value in self._proto.graph.input if value.name != self._picture.name)
        feeds = {value.name: torch.tensor(self._constant(value, size)) for value in others}
        return feeds | {
            self._picture.name: pixels[0] if len(_sides(self._picture)) == 3 else pixels
        }

    def _constant(self, value: onnx.ValueInfoProto, canvas: Size) -> Array:
        written = self._further[_word(value.name)]
        if isinstance(written, str):
            by_name = {"ones": 1, "height_width": canvas, "width_height": canvas[::-1]}
            written = by_name[written.lower()]
        numbers = np.array(
            written, helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        )
        if not value.type.tensor_type.HasField("shape"):
            return numbers
        sides = _sides(value)
        if len(sides) > numbers.ndim and sides[0] in (None, _batch_of(self._picture)):
            sides[0] = self._copies
        # A single number over three axes or more is a mask that covers the canvas.
        last = canvas if numbers.ndim == 0 and len(sides) > 2 else numbers.shape
        usual = [*[1] * len(sides), *last][len(last) :]
        return np.broadcast_to(numbers, [a or b for a, b in zip(sides, usual, strict=True)])

    def _of_one_picture(self, outputs: Raw) -> Raw:
        return {
            name: tensor[:1] if tensor.shape[:1] == (self._copies,) else tensor[None]
            for name, tensor in outputs.items()
        }

    def _with_picks(self, canvas: Tensor, picks: list[Array]) -> tuple[Raw, list[Array]]:
        graph, count = self._forced
        if count != len(picks):
            return self(canvas), []
        feeds = {
            PICKS.format(number): torch.stack([torch.tensor(chosen).long()] * self._copies)
            for number, chosen in enumerate(picks)
        }
        outputs = graph(self._feeds(canvas) | feeds)
        scores = [outputs.pop(SCORES.format(number))[0].numpy() for number in range(count)]
        return self._of_one_picture(outputs), scores


@dataclass(frozen=True)
class _Tops:
    run: Callable[[list[Array]], tuple[Raw, list[Array]]]
    read: Callable[[Raw], Scorer]

    def replay(self, picks: list[Array]) -> tuple[Scorer, list[Array]]:
        raw, scores = self.run(picks)
        return self.read(raw), scores


def _up_to(file: onnx.ModelProto, tensors: Sequence[str]) -> onnx.ModelProto:
    graph, needed, pending = file.graph, set(), list(tensors)
    makers = {name: node for node in graph.node for name in node.output if name}
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += makers[name].input if name in makers else ()
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    fed = needed - {tensor.name for tensor in weights}
    part = helper.make_graph(
        [node for node in graph.node if needed.intersection(filter(None, node.output))],
        graph.name or "network",
        [value for value in graph.input if value.name in fed],
        [onnx.ValueInfoProto(name=name) for name in tensors],
        weights,
    )
    # Before version 4, each weight had to be an input too.
    version = max(file.ir_version, 4)
    return helper.make_model(part, opset_imports=file.opset_import, ir_version=version)


def _in_float32(graph: onnx.GraphProto) -> None:
    """float16's own rounding would hide a fault of the size that fp32's tolerances can find."""
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT16:
            wide = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for value in graph.input:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT


def _sides(value: onnx.ValueInfoProto) -> list[int | None]:
    """None for an axis that is free."""
    return [max(side.dim_value, 0) or None for side in value.type.tensor_type.shape.dim]


def _batch_of(picture: onnx.ValueInfoProto) -> int | None:
    return next(iter(_sides(picture)[:-3]), 1)


def _word(name: str) -> str:
    """As a spec writes an input's name."""
    return "_" * name.isdigit() + re.sub(r"\W", "_", name)
