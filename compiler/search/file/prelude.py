"""A file's own preparation of its picture, where that holds a loop and so must be cut off."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from detc.compiler.frontends.described import flow
from detc.compiler.frontends.described.onnx_file import OnnxFile
from detc.compiler.frontends.described.starting import Preparation
from detc.compiler.reference import Array
from detc.compiler.search.file.statements import Stated, Statements
from detc.compiler.search.records.feeding import Fitting, Scaling

_SOURCE = "what the file itself does to a picture"
_WIDE = (240, 480)


@dataclass(frozen=True)
class Prelude:
    end: str
    """The tensor at which the network starts."""
    statements: Statements


def prelude_of(file: OnnxFile) -> Prelude | None:
    graph = file.graph
    first_layer = next(filter(flow.is_learned, graph), None)
    loops = [
        node
        for node in graph
        if not flow.is_static(node) and first_layer in flow.following(graph, node.outputs)
    ]
    if not (first_layer and loops):
        return None
    chain = _way_between(graph, loops[-1], first_layer)
    before = Preparation(file.proto, chain, file.place)
    black = before.on_plain_colour(0, _WIDE)
    if not (end := next((name for name in chain if black[name].ndim == 4), None)):
        return None
    return Prelude(end, _measured(before, end))


def _way_between(graph: ir.Graph, loop: ir.Node, layer: ir.Node) -> list[str]:
    """The tensors through which the picture passes, in their order."""
    after = {
        *loop.outputs,
        *(v for node in flow.following(graph, loop.outputs) for v in node.outputs),
    }
    chain: list[str] = []
    node: ir.Node | None = layer
    while node is not None and node is not loop:
        value = next(value for value in flow.read_by(node) if value in after)
        chain, node = [value.name or "", *chain], value.producer()
    return chain


def _measured(before: Preparation, end: str) -> Statements:
    """Plain colours show the order and the scaling, and a wide picture any padding."""
    if not before.picture.takes_bytes or before.picture.channels != 3:
        return Statements()

    def pixels(*colour: int) -> Array:
        """[H,W,3]."""
        canvas = before.on_plain_colour(colour, _WIDE)[end][0].double().numpy()
        return canvas if canvas.shape[2] == 3 else np.moveaxis(canvas, 0, 2)

    black, white, red = pixels(0, 0, 0), pixels(255, 255, 255), pixels(255, 0, 0)
    if black.shape[2] != 3 or (span := white[0, 0] - black[0, 0]).min() <= 0:
        return Statements()
    order = slice(None, None, 1 if red[0, 0, 0] > black[0, 0, 0] else -1)
    scaling = _scaling(-black[0, 0][order] / span[order], 1 / span[order])
    canvas = black.shape[0], black.shape[1]
    fitting = Fitting("stretch", canvas, filter="linear")
    if np.allclose(white[-1, -1], black[-1, -1]):
        fill = None if abs(white[-1, -1]).max() < 1e-6 else 0
        fitting = Fitting("fit", canvas, canvas, fill=fill, filter="linear", round="nearest")
    caveat = "Its own resize may place the samples a little differently."
    return Statements(
        Stated("rgb" if order.step == 1 else "bgr", _SOURCE),
        Stated(scaling, _SOURCE),
        None if canvas == _WIDE else Stated(fitting, _SOURCE, caveat),
    )


def _scaling(mean: Array, std: Array) -> Scaling:
    means = tuple(mean.round(6).tolist()) if abs(mean).max() > 1e-6 else ()
    if np.allclose(std, 1 / 255):
        return Scaling(255, means)
    return Scaling(1, means, () if np.allclose(std, 1) else tuple(std.round(6).tolist()))
