"""Each rule for an NPU catches a layer, and the vendor's own compiler agrees."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from detc.compiler.analysis.inspection import inspect
from detc.compiler.targets import checker
from detc.compiler.targets.catalog import release
from detc.runtime.errors import EngineError
from detc.runtime.runners.npu import qualcomm, rockchip
from detc.runtime.runners.options import Options
from detc.runtime.runners.ort import CpuRunner
from support.npus import CHIPS, simulated

RANDOM = np.random.default_rng(0)
PLANES = RANDOM.normal(size=(1, 16, 16, 16)).astype("f")
CONSTANTS = {
    "first": RANDOM.normal(0, 0.2, (16, 16, 1, 1)).astype("f"),
    "last": RANDOM.normal(0, 0.2, (8, 16, 1, 1)).astype("f"),
    "half": np.float32(0.5),
    "one": np.float32(1),
    "root": np.float32(2**0.5),
    "double": np.array([1, 1, 2, 2], "f"),
    "at": np.array([1]),
    "end": np.array([9]),
    "two": np.array([2]),
    "four_axes": np.array(PLANES.shape),
    "six_axes": np.array([1, 4, 4, 16, 4, 4]),
}
BOTH = ("qnn", "rknn")
# From `a` to `b`, and those that refuse it.
LAYERS = {
    "relu": ("b = Relu(a)", ()),
    "gelu": (
        "d = Div(a, root) e = Erf(d) f = Add(e, one) h = Mul(a, half) b = Mul(h, f)",
        (),
    ),
    "softmax": ("b = Softmax<axis = 1>(a)", ()),
    "doubling": ('b = Resize<mode = "linear">(a, , double)', ()),
    "whole windows": ("b = AveragePool<kernel_shape = [2, 2]>(a)", ()),
    "exp": ("b = Exp(a)", ("rknn",)),
    "cosh": ("b = Cosh(a)", BOTH),
    "own domain": ("b = own.Mine(a)", BOTH),
    "erf": ("b = Erf(a)", BOTH),
    "dilated max": ("b = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(a)", BOTH),
    "partial windows": ("b = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)", BOTH),
    "six axes": (
        "r = Reshape(a, six_axes) s = Softmax<axis = 2>(r) b = Reshape(s, four_axes)",
        ("qnn",),
    ),
    "cubic": ('b = Resize<mode = "cubic">(a, , double)', ("rknn",)),
    "corners": (
        'b = Resize<mode = "linear", '
        'coordinate_transformation_mode = "align_corners">(a, , double)',
        ("rknn",),
    ),
    "steps": ("b = Slice(a, at, end, two, two)", ("rknn",)),
    "power": ("s = Sigmoid(a) b = Pow(s, s)", ("rknn",)),
}


def between_two_convolutions(layer):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17, "own": 1]>'
        "g (float[1,16,16,16] x) => (float[1,8,?,?] y)"
        f"{{ a = Conv(x, first) {layer} y = Conv(b, last) }}"
    )
    read = {name for node in model.graph.node for name in node.input}
    for name in sorted(read & CONSTANTS.keys()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(CONSTANTS[name], name))
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{number}"
    if "own." not in layer:
        del model.opset_import[1]
    return onnx.shape_inference.infer_shapes(model)


@pytest.mark.parametrize("target", BOTH)
def test_every_rule_has_a_source_and_catches_a_layer(target):
    models = [ir.from_proto(between_two_convolutions(layer)) for layer, _ in LAYERS.values()]
    for rule in release(target).rules:
        assert rule.source and any(checker.check(model, [rule]) for model in models), rule
    for layer, refusing in LAYERS.values():
        found = inspect(between_two_convolutions(layer), target).blockers
        assert bool(found) == (target in refusing), layer


def is_right_on(target, network):
    """Qualcomm's compiler takes one layer that it then gets wrong, so its results count too."""
    try:
        if target == "rknn":
            return bool(rockchip.build(network, CHIPS[target], Options()))
        (ours,) = qualcomm._session(network, CHIPS[target]).run(None, {"x": PLANES})
    except EngineError:
        return False
    return np.allclose(ours, CpuRunner(network).run({"x": PLANES})["y"], atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("target", BOTH)
@pytest.mark.wide(keep="qnn-.*|rknn-(gelu|exp)")
def test_the_vendors_compiler_gives_the_checkers_verdict(target, name):
    simulated(target)
    layer, refusing = LAYERS[name]
    network = between_two_convolutions(layer).SerializeToString()
    assert is_right_on(target, network) == (target not in refusing)
