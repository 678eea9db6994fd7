"""Moves each node from the opset that it was written in to the model's.

ONNX's own converter cannot take a Split down to 17, and on failure does not say which layer it was.
"""

import numpy as np
import onnx
import onnx_ir as ir

from detc.compiler.common.node_names import step_of
from detc.compiler.common.opset import OPSET
from detc.compiler.graph import Ops
from detc.compiler.graph.errors import NotInOpset
from detc.compiler.graph.nodes import array_of, attributes_of, shape_of
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Condition, Definition, Goal, Offenders
from detc.compiler.passes.rewriter import Rewriter

# What opset 18 added to older ops, with the values that mean the same as leaving it out.
_ADDED: dict[str, dict[str, tuple[object, ...]]] = {
    "Resize": {"antialias": (0,), "keep_aspect_ratio_policy": ("stretch",), "axes": ()},
    "LpPool": {"ceil_mode": (0,), "dilations": ()},
}
_REDUCTIONS = {
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean"),
    *("ReduceMin", "ReduceProd", "ReduceSumSquare"),
}
_GRID_SAMPLE_20 = {"bilinear": "linear", "bicubic": "cubic"}


def _convert(rewriter: Rewriter, goal: Goal) -> None:
    for node in rewriter.model.graph.all_nodes():
        if not onnx.defs.has(node.op_type, goal.opset):
            raise _too_old(node, node.op_type)
        if goal.opset < OPSET:
            _to_17(rewriter.op, node)
        elif goal.opset >= 20 and node.op_type == "GridSample":
            mode = node.attributes.get_string("mode", "bilinear")
            node.attributes.add(ir.AttrString("mode", _GRID_SAMPLE_20.get(mode, mode)))
    rewriter.model.opset_imports[""] = goal.opset


def _too_old(node: ir.Node, what: str) -> NotInOpset:
    step, hint = step_of(node.name) or "", "raise `opset`, on a target that can"
    return NotInOpset(step, f"{what} needs opset {OPSET} or later", hint)


def _to_17(op: Ops, node: ir.Node) -> None:
    attributes = attributes_of(node)
    for name, neutral in _ADDED.get(node.op_type, {}).items():
        if node.attributes.pop(name, None) is not None and attributes[name] not in neutral:
            raise _too_old(node, f"{node.op_type} with `{name}`")
    if attributes.get("reduction") in ("max", "min"):
        raise _too_old(node, f"{node.op_type} with that `reduction`")
    if node.op_type == "Pad" and any(value is not None for value in node.inputs[3:]):
        raise _too_old(node, "Pad with `axes`")
    if node.op_type in _REDUCTIONS:
        _axes_as_attribute(node)
    if node.op_type == "Split" and "num_outputs" in attributes:
        del node.attributes["num_outputs"]
        axis = node.attributes.get_int("axis", 0)
        node.resize_inputs(2)
        node.replace_input_with(1, op.constant([shape_of(v)[axis] for v in node.outputs]).inner)


def _axes_as_attribute(node: ir.Node) -> None:
    given = node.inputs[1] if len(node.inputs) > 1 else None
    axes = np.array([], int) if given is None else array_of(given)
    empty_means_none = attributes_of(node).get("noop_with_empty_axes", 0)
    if axes is None or (empty_means_none and not axes.size):
        raise _too_old(node, f"{node.op_type} without constant axes")
    node.attributes.pop("noop_with_empty_axes", None)
    node.resize_inputs(1)
    if axes.size:
        node.attributes.add(ir.AttrInt64s("axes", axes.tolist()))


def _unlike_its_schema(model: ir.Model, goal: Goal) -> Offenders:
    for node in model.graph.all_nodes():
        schema = onnx.defs.get_schema(node.op_type, model.opset_imports[""])
        if len(node.inputs) > schema.max_input or node.attributes.keys() - schema.attributes:
            yield node


CONVERT_OPSET = Definition(
    _convert,
    requires=(INLINED, AS_WRITTEN),
    ensures=(Condition("every node is as the model's opset defines it", _unlike_its_schema),),
)
