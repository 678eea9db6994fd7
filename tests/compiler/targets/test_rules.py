"""Each rule catches a graph that breaks it, and TensorRT-RTX agrees with its own rules."""

from typing import get_args

import onnx
import onnx_ir as ir
import pytest

from detc.compiler import testing
from detc.compiler.analysis.inspection import inspect
from detc.compiler.spec.schema import TargetName
from detc.compiler.targets import checker
from detc.compiler.targets.catalog import TARGETS
from detc.runtime.errors import EngineError
from detc.runtime.model.engines import build_engine
from support.cases import WHOLE_TARGETS, shared


def graph(inputs, output, body, constants="", opset=17, after=""):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]>'
        f"g ({inputs}) => ({output}) {f'<{constants}>' if constants else ''} {{ {body} }} {after}"
    )


X, Y = "float[1,2,8,8] x", "float[1,2,8,8] y"
BIGGER, DOUBLING = "float[1,2,16,16] y", "float[4] s = {1, 1, 2, 2}"
SCATTER = "float[4] x, int64[2] i, float[2] u", "float[4] y"


def top_k(shape, k, attributes=""):
    body = f"y, i = TopK{attributes}(x, k)"
    return graph(f"float[{shape}] x", "float y", body, f"int64[1] k = {{{k}}}")


# What each breaks, in the words of its reason. None: legal everywhere.
GRAPHS = {
    "relu": (graph(X, Y, "y = Relu(x)"), None),
    "top 3840": (top_k(5000, 3840), None),
    "top 3841": (top_k(5000, 3841), "at most 3840"),
    "top of a first axis": (top_k("4,2,2,2,2", 2, "<axis = 0>"), "last 4 axes"),
    "unsorted top": (top_k(9, 2, "<sorted = 0>"), "`sorted`"),
    "unknown op": (graph("float[3,3] x", "float y", "y = Det(x)"), "Det"),
    "own domain": (graph(X, Y, "y = own.Mine(x)"), "not from standard ONNX"),
    "function": (
        graph(
            X,
            Y,
            "y = own.F(x)",
            after='<domain: "own", opset_import: ["": 17]> F (a) => (b) { b = Relu(a) }',
        ),
        "local functions",
    ),
    "nonzero": (graph(X, "int64[4,N] y", "y = NonZero(x)"), "NonZero"),
    "nms": (
        graph(
            "float[1,9,4] b, float[1,1,9] s",
            "int64[N,3] y",
            "y = NonMaxSuppression(b, s, k)",
            "int64[1] k = {3}",
        ),
        "NonMaxSuppression",
    ),
    "roi align": (
        graph(f"{X}, float[1,4] r, int64[1] b", "float[1,2,1,1] y", "y = RoiAlign(x, r, b)"),
        "needs a plugin",
    ),
    "instance norm": (
        graph(X, Y, "y = InstanceNormalization(x, s, s)", "float[2] s = {1, 1}"),
        "needs a plugin",
    ),
    "deform": (
        graph(f"{X}, float[2,2,1,1] w, float[1,2,8,8] o", Y, "y = DeformConv(x, w, o)", opset=19),
        "DeformConv",
    ),
    "scatter add": (
        graph(*SCATTER, 'y = ScatterElements<reduction = "add">(x, i, u)'),
        "`reduction`",
    ),
    "scatter nd add": (
        graph(
            "float[4] x, int64[2,1] i, float[2] u",
            "float[4] y",
            'y = ScatterND<reduction = "add">(x, i, u)',
        ),
        "`reduction`",
    ),
    "nine axes": (
        graph("float[1,1,1,1,1,1,1,1,2] x", "float y", "y = Relu(x)"),
        "more than 8 axes",
    ),
    "huge": (graph("float[65536,32768] x", "float[65536,32768] y", "y = Relu(x)"), "elements"),
    "cubic": (graph(X, BIGGER, 'y = Resize<mode = "cubic">(x, , s)', DOUBLING), "`mode`"),
    "antialias": (
        graph(X, BIGGER, 'y = Resize<mode = "linear", antialias = 1>(x, , s)', DOUBLING, 18),
        "`antialias`",
    ),
    "linear batch": (
        graph(
            X,
            "float[2,2,8,8] y",
            'y = Resize<mode = "linear">(x, , s)',
            "float[4] s = {2, 1, 1, 1}",
        ),
        "last 3 axes",
    ),
    "dilated max": (
        graph(X, "float[1,2,6,6] y", "y = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(x)"),
        "`dilations`",
    ),
    "dilated mean": (
        graph(
            X,
            "float[1,2,6,6] y",
            "y = AveragePool<kernel_shape = [2, 2], dilations = [2, 2]>(x)",
            opset=19,
        ),
        "`dilations`",
    ),
    "uint8 sum": (graph("uint8[4] x", "uint8[4] y", "y = Add(x, x)"), "uint8"),
    "uint8 to int": (graph("uint8[4] x", "int32[4] y", "y = Cast<to = 6>(x)"), "uint8"),
    "integer clip": (
        graph("int32[4] x", "int32[4] y", "y = Clip(x, m)", "int32 m = {1}"),
        "takes no int32",
    ),
    "integer sum": (graph("int32[4] x", "int32[1] y", "y = ReduceSum(x)"), "takes no int32"),
    "equal bools": (graph("bool[4] x", "bool[4] y", "y = Equal(x, x)"), "takes no bool"),
    "where bools": (graph("bool[4] x", "bool[4] y", "y = Where(x, x, x)"), "takes no bool"),
    "bitwise": (graph("int32[4] x", "int32[4] y", "y = BitwiseAnd(x, x)", opset=18), "BitwiseAnd"),
    "wide constant": (
        graph("int64[4] x", "int64[4] y", "y = Add(x, c)", "int64 c = {9999999999}"),
        "does not fit",
    ),
    "computed axes": (
        graph(f"{X}, int64[1] a", "float y", "y = ReduceSum(x, a)"),
        "constant `axes`",
    ),
    "computed axis": (graph(f"{X}, int64 a", Y, "y = CumSum(x, a)"), "constant `axis`"),
    "computed unsqueeze": (
        graph(f"{X}, int64[1] a", "float y", "y = Unsqueeze(x, a)"),
        "constant `axes`",
    ),
    "zero point": (
        graph(
            X,
            Y,
            "s = Constant<value = float {0.5}>() z = Constant<value = int8 {3}>()"
            "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        ),
        "zero point of 0",
    ),
    "last maximum": (
        graph("float[4] x", "int64[1] y", "y = ArgMax<select_last_index = 1>(x)"),
        "`select_last_index`",
    ),
    "last minimum": (
        graph("float[4] x", "int64[1] y", "y = ArgMin<select_last_index = 1>(x)"),
        "`select_last_index`",
    ),
    "hard swish": (graph(X, Y, "y = HardSwish(x)"), "HardSwish"),
    "decoder": (
        graph("uint8[9] x", "uint8[H,W,3] y", "y = ImageDecoder(x)", opset=20),
        "ImageDecoder",
    ),
    "branch": (
        graph(
            f"{X}, bool c",
            Y,
            "y = If(c) <then_branch = a () => (float[1,2,8,8] p) { p = Relu(x) },"
            "else_branch = b () => (float[1,2,8,8] q) { q = Neg(x) }>",
        ),
        "CUDA graph",
    ),
}
RELEASES = [release for target in WHOLE_TARGETS.values() for release in target.releases]


def reasons(name, release):
    found = inspect(GRAPHS[name][0], release.target, release.version or None)
    return [blocker.reason for blocker in found.blockers]


@pytest.mark.parametrize("name", GRAPHS)
def test_portable_refuses_what_any_target_does(name):
    found, words = reasons(name, RELEASES[0]), GRAPHS[name][1]
    assert any(words in reason for reason in found) if words else found == []
    assert found or not any(reasons(name, release) for release in RELEASES)


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_every_rule_has_a_source_and_catches_a_graph(release):
    models = [
        ir.from_proto(onnx.shape_inference.infer_shapes(proto)) for proto, _ in GRAPHS.values()
    ]
    for rule in release.rules:
        assert rule.source
        assert any(checker.check(model, [rule]) for model in models), rule
    too_new = graph(X, Y, "y = Relu(x)", opset=release.max_opset + 1)
    (blocker,) = inspect(too_new, release.target, release.version or None).blockers
    assert "takes opsets up to" in blocker.reason


# The builder calls the CUDA driver for these, so it gives no verdict on them without a GPU.
NEED_A_GPU = ("last maximum", "last minimum")


@pytest.mark.parametrize("name", [name for name in GRAPHS if name not in NEED_A_GPU])
def test_the_real_builder_gives_the_checkers_verdict(name):
    try:
        refusal = not build_engine(GRAPHS[name][0].SerializeToString(), "tensorrt_rtx")
    except EngineError as error:
        refusal = str(error)
    found = reasons(name, TARGETS["tensorrt_rtx"].at(None))
    assert bool(found) == bool(refusal), (found, refusal)


def test_the_cuda_provider_cannot_dequantise_a_bias():
    bias = graph("int32[4] x", "float[4] y", "y = DequantizeLinear(x, s)", "float s = {0.5}")
    (blocker,) = inspect(bias, "cuda", None).blockers
    assert "DequantizeLinear takes no int32" in blocker.reason


def test_a_parser_error_names_the_step():
    proto = onnx.ModelProto.FromString(shared("retina").stored.data)
    node = next(node for node in proto.graph.node if node.name.startswith("postprocess.nms/Exp"))
    node.op_type = "Det"
    with pytest.raises(EngineError, match=r"in step `postprocess\.nms`"):
        build_engine(proto.SerializeToString(), "tensorrt_rtx")


def test_the_public_assertions_can_fail(tmp_path):
    proto = onnx.ModelProto.FromString(shared("retina").stored.data)
    next(node for node in proto.graph.node if node.op_type == "Exp").op_type = "NonZero"
    onnx.save(proto, path := tmp_path / "broken.onnx")
    for assertion in (testing.assert_static, testing.assert_legal, testing.assert_builds):
        with pytest.raises(AssertionError, match=r"NonZero|refused"):
            assertion(path)
    with pytest.raises(AssertionError, match="failed"):
        shared("retina").matches(overrides=["postprocess.nms.iou=0.1"])


def test_the_schema_names_every_target():
    assert get_args(TargetName) == tuple(TARGETS)


def test_no_op_of_a_portable_fcos_is_a_plugin_on_8_6():
    assert "InstanceNormalization" not in shared("fcos").ops
    newer = shared("fcos", "export.target=tensorrt", "export.version=10.3").compiled
    with pytest.raises(AssertionError, match="InstanceNormalization needs a plugin"):
        testing.assert_legal(newer, "tensorrt", "8.6")
