"""Each pass on a graph of a few nodes, and its conditions."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest
from onnx_ir.passes import PostconditionError, PreconditionError

from detc.compiler.graph import FLOAT16, functions
from detc.compiler.graph.control import redo_if, while_needed
from detc.compiler.graph.marks import NetworkKind, Role, mark_network
from detc.compiler.ops.finite import all_finite
from detc.compiler.passes import manager
from detc.compiler.passes.definition import Goal
from detc.compiler.passes.observed import Observed
from detc.compiler.targets.catalog import TARGETS, release
from detc.compiler.targets.passes import INT8_PASSES, Pass
from support.graphs import floats, runnable, written

RNG = np.random.default_rng(0)
X = floats(RNG.normal(size=(1, 16, 4, 4)))
WIDE = floats(RNG.normal(size=(1, 256, 40, 40)))
SEEN = Observed(floats([[-5] * 16]), floats([[5] * 16]), floats([0] * 16), None)
GOAL = Goal(release("onnxruntime"), forbid=("Relu",), observed={"input": [SEEN] * 3})


def convolved(op, x, side=1):
    channels = x.shape[1]
    weight = floats(np.random.default_rng(1).normal(size=(channels, channels, side, side)))
    with op.marked(Role.LEARNED):
        return op.Conv(x, weight / channels / side, pads=[side // 2] * 4)


def network(body):
    def program(op, x):
        result = functions.call(op, "network", lambda: body(op, x))
        mark_network(functions.named(op.model, "network"), "input", NetworkKind.HEAD)
        return result

    return program


def three_layers(op, x):
    return convolved(op, convolved(op, convolved(op, x)))


def neck(op, x):
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    enlarged = op.Resize(x[..., 1:3, 2:], None, [1.0, 1.0, 2.0, 2.0], mode="nearest", **nearest)
    return convolved(op, op.Concat(enlarged, x[:, 3:], axis=1))


def redone(op, x):
    dear = op.Exp(x)
    return redo_if(op, x > 0, [x], lambda: [dear + 1])


def read_in_both_layouts(op, x):
    first_try = x.transpose(0, 2, 3, 1).reshape(*x.shape)
    return redo_if(op, x > 0, [first_try], lambda: [x + 1])


def dequantized(op, x):
    step = np.float32(0.05)
    return convolved(op, op.DequantizeLinear(op.QuantizeLinear(x, step), step))


def silu(op, x):
    with op.marked(Role.LEARNED):
        return x * op.Sigmoid(x)


def read_twice(op, x):
    step = np.float32(0.05)
    rounded = op.DequantizeLinear(op.QuantizeLinear(x, step), step)
    return convolved(op, rounded) + rounded


def dequantized_for_a_loop(op, x):
    step = np.float32(0.05)
    rows = op.DequantizeLinear(op.QuantizeLinear(x, step), step).transpose(0, 1, 3, 2)
    return redo_if(op, x > 0, [rows], lambda: [rows + 1])


def convolved_twice_in_a_loop(op, x):
    return while_needed(op, op.constant([True, True]), lambda trip: [convolved(op, x)])[0]


def shared_zero_point(op, x):
    step, zero = np.float32(0.05), op.constant(np.int8(0), ir.DataType.INT8)
    weights = (op.constant(np.full(4, n, np.int8), ir.DataType.INT8) for n in (3, 4))
    first, second = (op.DequantizeLinear(weight, step, zero) for weight in weights)
    return x * first + second


# What gives each pass work to do.
WORK = {
    Pass.FUSE_NORMS: network(lambda op, x: convolved(op, x) * floats(RNG.random((16, 1, 1)))),
    Pass.INT8_SYMMETRIC: network(three_layers),
    Pass.INT8_UNSIGNED: network(three_layers),
    Pass.INT8_AFTER_ACTIVATIONS: network(three_layers),
    Pass.INT8_WHOLE: network(three_layers),
    Pass.EXACT_SILU: silu,
    Pass.SEPARATE: read_twice,
    Pass.ENLARGE_LATE: neck,
    Pass.WEIGHTED_SUMS: lambda op, x: op.Conv(x, np.arange(16, dtype="f").reshape(1, 16, 1, 1)),
    Pass.INLINE: network(convolved),
    Pass.FOLD: lambda op, x: x + op.Sqrt(op.constant(4.0)),
    Pass.FP16: lambda op, x: convolved(op, x) + 1,
    Pass.BF16: lambda op, x: convolved(op, x) + 1,  # test_precision.py runs it
    Pass.WINOGRAD: lambda op, x: convolved(op, x, side=3),
    Pass.CHANNELS_LAST: dequantized,
    Pass.SIMPLIFY: lambda op, x: x.transpose(0, 2, 3, 1).transpose(0, 3, 1, 2) + 1,
    Pass.CHEAPEN_CHECKS: lambda op, x: all_finite(op, 1, x.transpose(0, 2, 3, 1)),
    Pass.SINK: redone,
    Pass.LOOP_LAYOUT: read_in_both_layouts,
    Pass.UNSHARE: shared_zero_point,
    Pass.SHIELD: dequantized_for_a_loop,
    Pass.LOOP_WEIGHTS: convolved_twice_in_a_loop,
    Pass.EXPAND: lambda op, x: op.Relu(x),
    Pass.CONVERT_OPSET: lambda op, x: x.max(1),
}
ROUNDING = dict.fromkeys(INT8_PASSES, 0.02) | {Pass.FP16: 0.01}
# These promise nothing, since they leave most graphs alone. Each has a file of tests.
OPTIONAL = (Pass.MERGE_FOCUS, Pass.SKIP_BARS, Pass.SPARSE_HEADS)
# ONNX Runtime cannot run the one's result, and aborts on what the other mends.
UNRUNNABLE = (Pass.BF16, Pass.SHIELD)


def passes_but(*others):
    return [name for name in Pass if name not in others]


def work_for(name):
    array = WIDE if name is Pass.WINOGRAD else X
    return written(WORK[name], array, target="onnxruntime"), array


@pytest.mark.parametrize("name", passes_but(*OPTIONAL, *UNRUNNABLE), ids=lambda name: name.value)
def test_a_pass_changes_the_graph_and_keeps_its_results(name):
    model, array = work_for(name)
    before = ir.to_proto(model)
    manager.run_passes(model, GOAL, [name])
    after = ir.to_proto(model)
    assert (after.graph.node, after.functions) != (before.graph.node, before.functions)
    ours, theirs = (runnable(proto)(array) for proto in (after, before))
    np.testing.assert_allclose(ours, theirs, atol=ROUNDING.get(name, 1e-4))


@pytest.mark.parametrize("name", passes_but(*OPTIONAL), ids=lambda name: name.value)
def test_a_pass_that_does_not_do_its_work_is_caught(name, monkeypatch):
    def idle(editor, goal):
        if name is Pass.CONVERT_OPSET:
            editor.model.opset_imports[""] = goal.opset

    monkeypatch.setitem(manager.DEFINITIONS, name, replace(manager.DEFINITIONS[name], run=idle))
    with pytest.raises(PostconditionError, match=f"the pass `{name.value}` must ensure that"):
        manager.run_passes(work_for(name)[0], GOAL, [name])


@pytest.mark.parametrize(
    ("work", "passes", "words"),
    [
        (Pass.INLINE, [Pass.FOLD], "no function is called, but see `network`"),
        (Pass.INLINE, [Pass.INLINE, Pass.FUSE_NORMS], "each network is still a function"),
        (Pass.FUSE_NORMS, [Pass.INT8_UNSIGNED], "followed by a norm"),
        (Pass.FOLD, [Pass.FP16], "computed ahead"),
        (Pass.EXPAND, [Pass.CONVERT_OPSET, Pass.EXPAND], "those of opset 18"),
    ],
)
def test_passes_in_a_wrong_order_are_caught(work, passes, words):
    with pytest.raises(PreconditionError, match=words):
        manager.run_passes(work_for(work)[0], GOAL, passes)


def test_the_builder_itself_rewrites_nothing():
    def program(op, x):
        with op.marked(Role.LEARNED):
            twice = x.transpose(0, 1, 3, 2).transpose(0, 1, 3, 2)
            return op.HardSwish(twice) + op.Sqrt(op.constant(4.0))

    ops = [node.op_type for node in written(program, X).graph]
    assert ops == ["Transpose", "Transpose", "HardSwish", "Sqrt", "Add"]


def test_fp16_leaves_what_follows_the_layers_in_fp32():
    model, _ = work_for(Pass.FP16)
    manager.run_passes(model, GOAL, [Pass.FP16, Pass.FOLD])
    halves = [(node.op_type, node.outputs[0].dtype == FLOAT16) for node in model.graph]
    assert halves == [("Cast", True), ("Conv", True), ("Cast", False), ("Add", False)]


def test_each_target_supplies_its_own_list():
    def names(target, **goal):
        return manager.passes_for(Goal(release(target), **goal))

    assert [name for name in TARGETS if Pass.WINOGRAD in names(name)] == ["onnxruntime"]
    assert Pass.WINOGRAD not in names("onnxruntime", forbid=("Loop",))
    assert set(names("tensorrt", precision="int8")) - set(names("tensorrt")) == {
        Pass.INT8_SYMMETRIC
    }


def test_a_shielded_loop_loads():
    model, array = work_for(Pass.SHIELD)
    manager.run_passes(model, GOAL, [Pass.SHIELD])
    result = runnable(ir.to_proto(model))(array)
    rounded = (np.rint(array / 0.05).clip(0, 255) * 0.05).transpose(0, 1, 3, 2)
    np.testing.assert_allclose(result, rounded + 1, atol=1e-5)
