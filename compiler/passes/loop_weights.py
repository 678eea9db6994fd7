"""Stores the weights of a repeated Loop's convolutions in its body.

ONNX Runtime gives a convolution its fast, blocked layout only if the weights are in its own graph.
"""

from collections.abc import Iterator

import onnx_ir as ir

from detc.compiler.graph.nodes import bodies_of, copy_initializer
from detc.compiler.passes.conditions import INLINED
from detc.compiler.passes.definition import Definition, Goal, no_node
from detc.compiler.passes.rewriter import Rewriter
from detc.compiler.passes.sinking import runs_at_most_once


def _outer_weights(loop: ir.Node) -> Iterator[tuple[ir.Node, int, ir.Value]]:
    if loop.op_type != "Loop" or runs_at_most_once(loop):
        return
    (body,) = bodies_of(loop)
    for convolution in (node for node in body if node.op_type == "Conv"):
        for place, value in enumerate(convolution.inputs):
            if place and value is not None and value.is_initializer() and value.graph is not body:
                yield convolution, place, value


def _move_in(rewriter: Rewriter, goal: Goal) -> None:
    for number, loop in enumerate(rewriter.model.graph):
        for convolution, place, value in _outer_weights(loop):
            (body,), name = bodies_of(loop), f"{value.name}_in_{number}"
            if name not in body.initializers:
                copy_initializer(value, name, body)
            convolution.replace_input_with(place, body.initializers[name])


LOOP_WEIGHTS = Definition(
    _move_in,
    requires=(INLINED,),
    ensures=(
        no_node(
            "a repeated Loop holds its convolutions' weights", lambda n: any(_outer_weights(n))
        ),
    ),
)
