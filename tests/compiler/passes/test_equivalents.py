import numpy as np
import pytest
import torch

from detc.compiler.passes.equivalents import EXPANSIONS
from support.graphs import build, evaluate, floats, runnable

X = floats(np.random.default_rng(0).normal(0, 3, (2, 3, 4, 4)))
NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
USES = {
    "AveragePool": lambda op, x: op.AveragePool(x, kernel_shape=[3, 3], pads=[1, 0, 1, 1]),
    "Or": lambda op, x: (x > 1) | (x < 0),
    "SpaceToDepth": lambda op, x: op.SpaceToDepth(x, blocksize=2),
    "Clip": lambda op, x: op.Clip(x, -1, 2),
    "Gemm": lambda op, x: op.Gemm(x[0, 0], x[0, 1], x[0, 2, 0], transB=1),
    "GridSample": lambda op, x: op.GridSample(x, x[..., :2] / 3),
    "InstanceNormalization": lambda op, x: op.InstanceNormalization(x, [1, 2, 3], [3, 2, 1]),
    "LayerNormalization": lambda op, x: op.LayerNormalization(x, [1, 2, 3, 4], [4, 3, 2, 1]),
    "Less": lambda op, x: x < 0,
    "LessOrEqual": lambda op, x: x <= float(X.flat[0]),
    "Max": lambda op, x: op.Max(x, 1),
    "Min": lambda op, x: op.Min(x, 1),
    "Pad": lambda op, x: op.Pad(x, [0, 0, 1, 0, 0, 0, 2, 3]),
    "ReduceMax": lambda op, x: x.to(op.index_type).max(1),
    "ReduceSum": lambda op, x: x.to(op.index_type).sum(1),
    "Resize": lambda op, x: op.Resize(x, None, None, [2, 3, 7, 8], mode="nearest", **NEAREST),
}


@pytest.mark.parametrize("op_type", sorted(set(EXPANSIONS) - {"Where", "ReduceMax", "ReduceSum"}))
def test_an_expansion_computes_its_op(op_type):
    use = USES.get(op_type, lambda op, x: getattr(op, op_type)(x))
    options = {"target": "onnxruntime", "opset": 18}
    native, expanded = build(use, X, **options), build(use, X, forbid=[op_type], **options)
    assert op_type in {node.op_type for node in native.graph.node}
    assert op_type not in {node.op_type for node in expanded.graph.node}
    np.testing.assert_allclose(runnable(expanded)(X), runnable(native)(X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("op_type", "reduce"), [("ReduceMax", np.max), ("ReduceSum", np.sum)])
def test_integers_are_reduced_as_floats_for_tensorrt_8(op_type, reduce):
    ours = evaluate(USES[op_type], X, target="tensorrt")
    np.testing.assert_array_equal(ours, reduce(X.astype(np.int32), 1, keepdims=True))


def test_where_on_booleans_becomes_logic():
    ours = evaluate(lambda op, x: op.Where(x > 0, x > 1, x < -1), X)
    np.testing.assert_array_equal(ours, abs(X) > 1)


@pytest.mark.parametrize(("axis", "stays"), [(1, False), (3, True)])
def test_onnxruntime_gets_a_softmax_only_along_the_last_axis(axis, stays):
    model = build(lambda op, x: op.Softmax(x, axis=axis), X, target="onnxruntime")
    assert ("Softmax" in {node.op_type for node in model.graph.node}) == stays
    np.testing.assert_allclose(runnable(model)(X), torch.tensor(X).softmax(axis), atol=1e-6)


@pytest.mark.parametrize("count_include_pad", [0, 1])
@pytest.mark.parametrize("pad", [0, 1])
def test_a_pool_with_a_last_window_over_the_edge(count_include_pad, pad):
    settings = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [pad] * 4, "ceil_mode": 1}

    def pooled(op, x):
        return op.AveragePool(x, count_include_pad=count_include_pad, **settings)

    model = build(pooled, X, target="onnxruntime", forbid=["AveragePool"])
    theirs = torch.nn.functional.avg_pool2d(torch.tensor(X), 3, 2, pad, True, count_include_pad > 0)
    assert "AveragePool" not in {node.op_type for node in model.graph.node}
    np.testing.assert_allclose(runnable(model)(X), theirs, atol=1e-5)
