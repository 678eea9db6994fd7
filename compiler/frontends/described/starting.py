"""Starts a file's network at an inner tensor, for files that prepare the picture themselves."""

from collections.abc import Sequence

import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from detc.compiler.common.places import Place
from detc.compiler.frontends.described import flow, graphs
from detc.compiler.frontends.described.feeding import picture_input
from detc.compiler.program import Size
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.described.running import Runnable
from detc.grammar.diagnostics import suggest
from detc.runtime.errors import DetcError, first_line

_TWO_SIZES = (320, 480), (448, 352)


class Preparation:
    """The part of a file that leads from its picture to some tensors."""

    def __init__(self, proto: onnx.ModelProto, tensors: Sequence[str], place: Place) -> None:
        model = graphs.cut(proto, tensors)
        self.picture = picture_input("the file", model.graph, 3, place)
        (given,) = (value for value in model.graph.inputs if value.name == self.picture.name)
        self._dtype = (given.dtype or ir.DataType.FLOAT).numpy()
        self._runnable = Runnable(ir.to_proto(model))

    def on_plain_colour(self, colour: Sequence[float] | float, size: Size) -> Raw:
        return self._on(torch.tensor(colour).expand(self._sides(size)))

    def on_noise(self, size: Size) -> Raw:
        return self._on(255 * torch.rand(self._sides(size), generator=torch.Generator()))

    def _sides(self, size: Size) -> tuple[int, ...]:
        """The size counts only where the file leaves it free."""
        picture, (height, width) = self.picture, self.picture.size
        return picture.batch or 1, height or size[0], width or size[1], picture.channels or 3

    def _on(self, pixels: Tensor) -> Raw:
        picture = self.picture
        pixels = pixels if picture.channels_last else pixels.movedim(3, 1)
        pixels = pixels if picture.has_a_batch_axis else pixels[0]
        return self._runnable({picture.name: torch.tensor(pixels.numpy().astype(self._dtype))})


def starting_at(proto: onnx.ModelProto, name: str, place: Place) -> onnx.ModelProto:
    """With that tensor as its picture. What else it had learnt of the picture is then constant."""
    model: ir.Model = ir.from_proto(proto)
    graph = model.graph
    graph.sort()
    made = {value.name or "": value for node in graph for value in node.outputs}
    if name not in made:
        raise place.error(f"the network has no inner tensor `{name}`", suggest(name, made))
    picture = picture_input("the file", graph, 3, place).name
    (former,) = (value for value in graph.inputs if value.name == picture)
    later = flow.following(graph, [made[name]])
    earlier = [node for node in flow.following(graph, [former]) if node not in set(later)]
    read_later = {*graph.outputs, *(value for node in later for value in flow.read_by(node))}
    crossing = [
        value
        for value in (former, *(value for node in earlier for value in node.outputs))
        if value in read_later and value.name != name
    ]
    start, constants = _tried(proto, name, [value.name or "" for value in crossing], place)
    made[name].name = f"{name}/prepared"
    made[name].replace_all_uses_with(start, replace_graph_outputs=True)
    for value, tensor in zip(crossing, constants, strict=True):
        node = ir.node("Constant", [], {"value": ir.tensor(tensor.numpy())})
        node.outputs[0].name = value.name
        graph.insert_before(graph[0], node)
        value.replace_all_uses_with(node.outputs[0], replace_graph_outputs=True)
    graph.remove(earlier)
    graph.inputs[graph.inputs.index(former)] = start
    return ir.to_proto(model)


def _tried(
    proto: onnx.ModelProto, name: str, crossing: list[str], place: Place
) -> tuple[ir.Value, list[Tensor]]:
    """The new input, and the crossing tensors' values for a picture that fills it."""
    try:
        before = Preparation(proto, [name, *crossing], place)
        one, other = (before.on_plain_colour(0, size)[name] for size in _TWO_SIZES)
        sides = [a if a == b else None for a, b in zip(one.shape, other.shape, strict=True)]
        start = ir.val(name, ir.DataType.from_numpy(one.numpy().dtype), ir.Shape(sides))
        height, width = picture_input(f"`{name}`", _taking(start), 3, place).size
        size = height or _TWO_SIZES[0][0], width or _TWO_SIZES[0][1]
        dark, noisy = before.on_plain_colour(0, size), before.on_noise(size)
    except DetcError as error:
        message = f"the network cannot start at `{name}`: {first_line(error)}"
        raise place.error(message, "name the picture as the first layer gets it") from None
    is_free = not (height and width)
    for tensor in crossing:
        if is_free or not dark[tensor].equal(noisy[tensor]):
            message = f"the network also reads the picture through `{tensor}`"
            raise place.error(message, "name a tensor through which all of the picture passes")
    return start, [dark[tensor] for tensor in crossing]


def _taking(value: ir.Value) -> ir.Graph:
    return ir.Graph([ir.val(value.name, value.dtype, value.shape)], [], nodes=[])
