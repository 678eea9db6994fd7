"""An ONNX file as a `Source`."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from detc.compiler.common.places import Place
from detc.compiler.frontends.described.graphs import Runnable, as_network, require_plain
from detc.compiler.frontends.described.source import Raw
from detc.compiler.program.networks import Network
from detc.compiler.reference import Array
from detc.compiler.reference.interface import Head
from detc.runtime import metadata
from detc.runtime.errors import DetcError, first_line
from detc.runtime.stored import read_onnx


class OnnxFile:
    def __init__(self, path: Path, place: Place) -> None:
        self.name, self._place = path.name, place
        self.proto = _read(path, place)
        self.about = {entry.key: entry.value for entry in self.proto.metadata_props}
        if metadata.KEY in self.about:
            raise place.error(f"{self.name} is a compiled model already", "name the network's file")
        if self.about.get("task") == "obb":
            raise place.error(f"{self.name} finds rotated boxes", "detc has only upright ones")
        require_plain(self.name, self.proto, place)
        self._input = self._picture_input()
        sides = (side.dim_value for side in self._input.type.tensor_type.shape.dim)
        self.batch, self.channels, height, width = (side if side > 0 else None for side in sides)
        self.size = (height, width)
        self.takes_one_picture = self.batch == 1

    def _picture_input(self) -> onnx.ValueInfoProto:
        weights = {tensor.name for tensor in self.proto.graph.initializer}
        inputs = [value for value in self.proto.graph.input if value.name not in weights]
        if len(inputs) != 1:
            message = f"{self.name} takes {', '.join(f'`{value.name}`' for value in inputs)}"
            raise self._place.error(message, "export it with the picture as its one input")
        tensor = inputs[0].type.tensor_type
        if tensor.elem_type != onnx.TensorProto.FLOAT or len(tensor.shape.dim) != 4:
            found = (
                f"{ir.DataType(tensor.elem_type).name.lower()} with {len(tensor.shape.dim)} axes"
            )
            hint = "export it for float32 [B,C,H,W]. `precision = fp16` narrows it afterwards"
            raise self._place.error(f"{self.name} takes {found}", hint)
        value: onnx.ValueInfoProto = inputs[0]
        return value

    def weights_sha256(self) -> str:
        """Of the nodes too, but not of the date of the export or of where the weights were kept."""
        graph, digest = self.proto.graph, hashlib.sha256()
        for part in (*graph.node, *self.proto.functions):
            digest.update(part.SerializeToString(deterministic=True))
        for tensor in graph.initializer:
            digest.update(tensor.name.encode() + onnx.numpy_helper.to_array(tensor).tobytes())
        return digest.hexdigest()

    def traits(self) -> dict[str, str]:
        return {}

    def __call__(self, canvas: Tensor) -> Raw:
        return self.run(self._untouched, canvas, {})

    def run(self, graph: Runnable, canvas: Tensor, others: Raw) -> Raw:
        """A fixed batch is filled with copies."""
        feeds = {self._input.name: canvas} | others
        outputs = graph({name: torch.cat([x] * (self.batch or 1)) for name, x in feeds.items()})
        return {name: x[:1] if x.shape[:1] == (self.batch,) else x for name, x in outputs.items()}

    def inner_tops(self, canvas: Tensor, read: Callable[[Raw], Head]) -> "_Tops":
        return _Tops(self, canvas, read)

    def network(self, outputs: Sequence[str]) -> Network:
        return as_network(self.name, self.proto, outputs, self._place)

    @cached_property
    def _untouched(self) -> Runnable:
        return Runnable(self.proto)

    @cached_property
    def forced(self) -> tuple[Runnable, int]:
        """A copy in which each top-k takes its indices as an input, and shows its scores."""
        model: ir.Model = ir.from_proto(self.proto)
        graph = model.graph
        tops = [node for node in graph if node.op_type == "TopK" and node.outputs[1].uses()]
        for number, top in enumerate(tops):
            scores, picks = top.inputs[0], ir.val(f"detc_picks_{number}", ir.DataType.INT64)
            axis = {"axis": top.attributes.get_int("axis", -1)}
            gather = ir.node("GatherElements", [scores, picks], axis)
            shown = ir.node("Identity", [scores], outputs=[ir.val(f"detc_scores_{number}")])
            top.prepend([gather, shown])
            top.outputs[0].replace_all_uses_with(gather.outputs[0], replace_graph_outputs=True)
            top.outputs[1].replace_all_uses_with(picks, replace_graph_outputs=True)
            graph.inputs.append(picks)
            graph.outputs.append(shown.outputs[0])
        return Runnable(ir.to_proto(model)), len(tops)


@dataclass(frozen=True)
class _Tops:
    file: OnnxFile
    canvas: Tensor
    read: Callable[[Raw], Head]

    def replay(self, picks: list[Array]) -> tuple[Head, list[Array]]:
        graph, count = self.file.forced
        if count != len(picks):
            return self.read(self.file(self.canvas)), []
        feeds = {f"detc_picks_{n}": torch.tensor(own)[None].long() for n, own in enumerate(picks)}
        outputs = self.file.run(graph, self.canvas, feeds)
        scores = [outputs.pop(f"detc_scores_{number}")[0].numpy() for number in range(count)]
        return self.read(outputs), scores


def _read(path: Path, place: Place) -> onnx.ModelProto:
    try:
        proto = read_onnx(path)
    except DetcError as error:
        raise place.error(str(error)) from None
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        message = f"{path.name} keeps its weights in another file: {first_line(error)}"
        raise place.error(message, "put that file beside it") from error
    return proto
