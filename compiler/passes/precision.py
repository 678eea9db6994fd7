"""Puts the learned layers into fp16 or bf16. Boxes, scores and statistics stay in fp32."""

from functools import cache

import onnx
import onnx_ir as ir

from detc.compiler.common.opset import BF16_OPSET
from detc.compiler.graph import BFLOAT16, FLOAT, FLOAT16, Ops, Value
from detc.compiler.graph.marks import Role, copy_marks, is_spared, role_of
from detc.compiler.graph.nodes import PRODUCTS, attributes_of, bodies_of, shape_of
from detc.compiler.passes.conditions import AS_WRITTEN, INLINED
from detc.compiler.passes.definition import Condition, Definition, Goal, Offenders, no_node
from detc.compiler.passes.folding import FOLDED
from detc.compiler.passes.rewriter import Rewriter, operands_of

_MAY_NARROW = (Role.LEARNED, Role.ON_FEATURES)
_NARROW = (FLOAT16, BFLOAT16)
# Sums of many values, and what feeds them, overflow or lose their small terms in fp16.
_STATISTICS = {
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization", "LpNormalization"),
    *("ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare", "GlobalAveragePool"),
    *("Exp", "Log", "LogSoftmax", "Pow", "Reciprocal", "Softmax", "Sqrt"),
}


def _float_inputs(node: ir.Node) -> list[ir.Value]:
    # Only Resize's first input is data: its scales are always fp32.
    data = node.inputs[:1] if node.op_type == "Resize" else node.inputs
    return [value for value in data if value is not None and value.dtype in (FLOAT, *_NARROW)]


def _takes_bf16(op_type: str, goal: Goal) -> bool:
    return _has_bf16_in_onnx(op_type) and op_type not in goal.target.choices.lacks_in_bf16


@cache
def _has_bf16_in_onnx(op_type: str) -> bool:
    schema = onnx.defs.get_schema(op_type, BF16_OPSET)
    return any(
        "tensor(bfloat16)" in constraint.allowed_type_strs for constraint in schema.type_constraints
    )


def _type_for(node: ir.Node, narrow: ir.DataType, goal: Goal) -> ir.DataType:
    """Products are narrow and statistics fp32. Any other layer follows its widest live input."""
    computed = [value for value in _float_inputs(node) if value.const_value is None]
    if role_of(node) not in _MAY_NARROW or not computed:
        return FLOAT
    if "fp32" not in goal.target.precisions:
        return narrow
    # 16 bits cannot tell far positions apart, even constant ones.
    if node.op_type in (*_STATISTICS, "GridSample"):
        return FLOAT
    if is_spared(node) or (narrow == BFLOAT16 and not _takes_bf16(node.op_type, goal)):
        return FLOAT
    if node.op_type in PRODUCTS:
        return narrow
    return FLOAT if any(value.dtype == FLOAT for value in computed) else narrow


def _is_mistyped(node: ir.Node, narrow: ir.DataType, goal: Goal) -> bool:
    wanted = _type_for(node, narrow, goal)
    return node.op_type != "Cast" and any(value.dtype != wanted for value in _float_inputs(node))


class _Retyping:
    def __init__(self, narrow: ir.DataType, goal: Goal) -> None:
        self._narrow, self._goal = narrow, goal
        self._casts: dict[tuple[ir.Value, object], Value] = {}
        self._done: set[ir.Node | None] = set()

    def __call__(self, op: Ops, node: ir.Node) -> list[Value] | None:
        if bodies_of(node):
            _retype_results(node)
            return None
        wanted, floats = _type_for(node, self._narrow, self._goal), _float_inputs(node)
        unchanged = wanted == FLOAT and not _is_mistyped(node, self._narrow, self._goal)
        if unchanged or node.op_type == "Cast" or node in self._done:
            return None
        operands = [
            self._cast(value, wanted, node)
            if value is not None and value.inner in floats
            else value
            for value in operands_of(op, node)
        ]
        # Declared, since the opset that they are written in has no bf16 convolution yet.
        types = [
            (wanted if v.dtype == FLOAT and floats else v.dtype or FLOAT, shape_of(v))
            for v in node.outputs
        ]
        results = op.declare(node.op_type, operands, attributes_of(node), types)
        copy_marks(node, results[0].inner.producer())
        self._done.add(results[0].inner.producer())
        return results

    def _cast(self, value: Value, dtype: ir.DataType, user: ir.Node) -> Value:
        if value.dtype == dtype:
            return value
        key = (value.inner, user.graph)
        if key not in self._casts:
            self._casts[key] = value.to(dtype)
        return self._casts[key]


def _retype_results(loop: ir.Node) -> None:
    """A Loop's body first gives whether to go on, and then the Loop's own results."""
    (body,) = bodies_of(loop)
    for result, inner in zip(loop.outputs, body.outputs[1:], strict=True):
        result.type = inner.type


def _is_narrow_outside_the_layers(node: ir.Node) -> bool:
    return role_of(node) not in _MAY_NARROW and any(v.dtype in _NARROW for v in node.outputs)


def _narrowing(precision: str, narrow: ir.DataType) -> Definition:
    def run(rewriter: Rewriter, goal: Goal) -> None:
        rewriter.rewrite(_Retyping(narrow, goal))

    def mistyped(model: ir.Model, goal: Goal) -> Offenders:
        return (node for node in model.graph.all_nodes() if _is_mistyped(node, narrow, goal))

    return Definition(
        run,
        requires=(INLINED, AS_WRITTEN, FOLDED),
        ensures=(
            Condition("each layer reads the type that it computes in", mistyped),
            no_node("boxes, scores and pixels stay in fp32", _is_narrow_outside_the_layers),
        ),
        precision=precision,
    )


FP16, BF16 = _narrowing("fp16", FLOAT16), _narrowing("bf16", BFLOAT16)
