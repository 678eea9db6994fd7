"""Qualcomm's and Rockchip's NPUs. Each runs a model's network, and ONNX Runtime's CPU the rest."""

from dataclasses import replace

from detc.compiler.targets import rules
from detc.compiler.targets.onnxruntime import ON_CPU, RULES_CPU
from detc.compiler.targets.passes import Pass, passes_for_an_npu
from detc.compiler.targets.rules import Rule, op_table
from detc.compiler.targets.target import Release, Target
from detc.runtime.model.backends import QUALCOMM_CHIPS, ROCKCHIP_CHIPS

_QNN_TRIED = "the HTP emulator of onnxruntime-qnn 2.7, compared in tests/compiler/targets"
_QNN_OPS = f"onnxruntime-qnn, op_builder_factory.cc, and {_QNN_TRIED}"
_RKNN_TRIED = "rknn-toolkit2 2.5 for the RK3588, compared in tests/compiler/targets"
_RKNN_OPS = f"rknn-toolkit2, RKNNToolKit2_OP_Support, and {_RKNN_TRIED}"

_ON_BOTH = """Abs Add AveragePool BatchNormalization Cast Clip Concat Constant Conv ConvTranspose
    CumSum DepthToSpace DequantizeLinear Div Einsum Elu Erf Expand Flatten Gather GatherElements
    Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity InstanceNormalization
    LayerNormalization LeakyRelu LpNormalization MatMul Max MaxPool Mul Neg PRelu Pad Pow
    QuantizeLinear ReduceL2 ReduceMean ReduceSum Relu Reshape Resize Sigmoid Slice Softmax Softplus
    Split Sqrt Squeeze Sub Sum Tanh ThresholdedRelu Tile Transpose Unsqueeze Where"""
_ONLY_ON_QNN = """And ArgMax ArgMin Atan Ceil Cos Equal Exp Floor GatherND Greater GreaterOrEqual
    GridSample LRN Less LessOrEqual Log LogSoftmax LpPool Mean Min Not Or Reciprocal
    ReduceLogSumExp ReduceMax ReduceMin Round ScatterElements ScatterND Selu Sign Sin SpaceToDepth
    Tan TopK"""

_RULES_QNN: tuple[Rule, ...] = (
    rules.Operators(op_table(f"{_ON_BOTH} {_ONLY_ON_QNN}"), source=_QNN_OPS),
    rules.StandardDomain(source=_QNN_OPS),
    rules.Rank(5, source=_QNN_TRIED),
    rules.ErfOnlyInGelu(source=_QNN_TRIED),
    rules.Attribute("MaxPool", "dilations", (1,), source=_QNN_TRIED),
    rules.WholeWindows("comes out wrong", source=_QNN_TRIED),
)
_RULES_RKNN: tuple[Rule, ...] = (
    rules.Operators(op_table(_ON_BOTH), source=_RKNN_OPS),
    rules.StandardDomain(source=_RKNN_OPS),
    rules.ErfOnlyInGelu(source=_RKNN_TRIED),
    rules.Attribute("MaxPool", "dilations", (1,), source=_RKNN_TRIED),
    rules.WholeWindows("runs on the CPU", source=_RKNN_TRIED),
    rules.Attribute("Resize", "mode", ("nearest", "linear"), source=_RKNN_OPS),
    rules.Attribute(
        "Resize",
        "coordinate_transformation_mode",
        ("asymmetric", "half_pixel", "pytorch_half_pixel"),
        source=_RKNN_TRIED,
    ),
    rules.UnitSteps(source=_RKNN_TRIED),
    rules.ConstantInput(["Pow"], 1, "exponent", source=_RKNN_TRIED),
)

_CHOICES = replace(ON_CPU, avoids=("AveragePool",))

QNN = Target(
    (
        Release(
            "qnn",
            "2.7",
            21,
            _RULES_QNN,
            _CHOICES,
            passes_for_an_npu(for_its_quirks=(Pass.EXACT_SILU,)),
            host_rules=RULES_CPU,
            chips=tuple(QUALCOMM_CHIPS),
        ),
    )
)
RKNN = Target(
    (
        Release(
            "rknn",
            "2.5",
            19,
            _RULES_RKNN,
            _CHOICES,
            passes_for_an_npu(for_its_quirks=(Pass.SEPARATE,)),
            host_rules=RULES_CPU,
            chips=ROCKCHIP_CHIPS,
        ),
    )
)
