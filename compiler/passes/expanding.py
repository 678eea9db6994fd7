"""Writes an op in terms of others, where the target, the opset or the spec rules it out."""

from functools import partial

import onnx
import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import Role, role_of
from detc.compiler.graph.nodes import attributes_of, shape_of
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Condition, Definition, Goal, Offenders
from detc.compiler.passes.equivalents import EXPANSIONS, PARTIAL
from detc.compiler.passes.rewriter import Rewriter, operands_of
from detc.compiler.targets.rules import operand_type

_SOFTMAX_PARTS = {"ReduceMax", "Sub", "Exp", "ReduceSum", "Div"}


def _is_inner_softmax(node: ir.Node) -> bool:
    if node.op_type != "Softmax":
        return False
    return node.attributes.get_int("axis", -1) not in (-1, len(shape_of(node.inputs[0])) - 1)


def _is_ruled_out(goal: Goal, node: ir.Node) -> bool:
    if node.op_type in (*goal.forbid, *goal.target.choices.avoids):
        return True
    is_learned = role_of(node) is Role.LEARNED
    is_on_an_npu = is_learned and goal.target.device == "npu"
    if goal.target.choices.transposes_for_softmax and _is_inner_softmax(node) and not is_on_an_npu:
        return not _SOFTMAX_PARTS & set(goal.forbid)
    if not onnx.defs.has(node.op_type, goal.opset):
        return True
    return not goal.target.accepts(node.op_type, operand_type(node), in_the_network=is_learned)


def _expanded(goal: Goal, op: Ops, node: ir.Node) -> Value | None:
    """What has no expansion stays, for the target's check to report."""
    if node.op_type not in EXPANSIONS or not _is_ruled_out(goal, node):
        return None
    return EXPANSIONS[node.op_type](op, *operands_of(op, node), **attributes_of(node))


def _expand(rewriter: Rewriter, goal: Goal) -> None:
    rewriter.rewrite(partial(_expanded, goal))


def _left_over(model: ir.Model, goal: Goal) -> Offenders:
    always = EXPANSIONS.keys() - PARTIAL
    return (n for n in model.graph.all_nodes() if n.op_type in always and _is_ruled_out(goal, n))


EXPAND = Definition(
    _expand,
    requires=(INLINED, AS_WRITTEN),
    ensures=(Condition("no op is left that is ruled out and can be expanded", _left_over),),
)
