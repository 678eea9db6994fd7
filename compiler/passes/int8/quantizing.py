"""The int8 passes: each network's function gets a new body, with Q/DQ pairs."""

from functools import partial

import onnx_ir as ir

from detc.compiler.graph import Value, functions
from detc.compiler.graph.errors import BuildError
from detc.compiler.graph.marks import MarkedNetwork, Role, mark_network, networks_of, role_of
from detc.compiler.graph.splicing import splice
from detc.compiler.passes.conditions import NETWORKS_WHOLE
from detc.compiler.passes.definition import Condition, Definition, Goal, Offenders
from detc.compiler.passes.fusion import FUSED
from detc.compiler.passes.int8.choice import chosen_in
from detc.compiler.passes.int8.quantizer import (
    FOR_AN_NPU,
    FOR_ONNXRUNTIME,
    FOR_OPENVINO,
    FOR_TENSORRT,
    Scheme,
    quantize,
)
from detc.compiler.passes.rewriter import Rewriter


def _quantize_all(rewriter: Rewriter, goal: Goal, scheme: Scheme) -> None:
    for network in networks_of(rewriter.model):
        _quantize(rewriter, network, goal, scheme)


def _quantize(rewriter: Rewriter, network: MarkedNetwork, goal: Goal, scheme: Scheme) -> None:
    op, function, observed = rewriter.op, network.function, goal.observed[network.step]
    if len(observed) != len(chosen_in(network, goal).tensors):
        reason = "its layers change with the batch, and calibration runs one picture at a time"
        raise BuildError(network.step, reason, "use `batch = 1`, or another precision")
    graph = quantize(
        function.graph, observed, scheme, network.kind, early_too=goal.quantizes_early_layers
    )
    inputs = [Value(op, value) for value in function.inputs]
    arithmetic = {node.name for node in function if role_of(node) is not Role.LEARNED}
    unlearned = {node for node in graph if node.name in arithmetic}
    with op.moved(step=network.step):
        body = partial(splice, op, graph, inputs, unlearned=unlearned)
        functions.define(op, function.name, body, inputs)
    mark_network(functions.named(rewriter.model, function.name), network.step, network.kind)


def _unobserved(model: ir.Model, goal: Goal) -> Offenders:
    for network in networks_of(model):
        if network.step not in goal.observed:
            yield from network.function


def _left_in_float(model: ir.Model, goal: Goal) -> Offenders:
    """A product in int8 has no constant weight any more, and so would not be chosen again."""
    for network in networks_of(model):
        yield from chosen_in(network, goal).products


def _definition(scheme: Scheme) -> Definition:
    return Definition(
        partial(_quantize_all, scheme=scheme),
        requires=(NETWORKS_WHOLE, FUSED, Condition("every network is calibrated", _unobserved)),
        ensures=(Condition("every chosen product is in int8", _left_in_float),),
        precision="int8",
    )


SYMMETRIC = _definition(FOR_TENSORRT)
UNSIGNED = _definition(FOR_ONNXRUNTIME)
AFTER_ACTIVATIONS = _definition(FOR_OPENVINO)
WHOLE = _definition(FOR_AN_NPU)
