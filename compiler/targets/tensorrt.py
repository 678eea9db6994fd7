"""TensorRT 8.6 to 11, and TensorRT-RTX."""

from detc.compiler.targets import rules
from detc.compiler.targets.rules import Rule, op_table
from detc.compiler.targets.target import Choices, Release, Target

MAX_TOP_K = 3840
# Reported to give wrong results in fp32, with no error: NVIDIA/TensorRT, reports 4813 and 4646.
AVOIDED = ("GridSample",)

_DOC_8 = "onnx-tensorrt 8.6-GA, docs/operators.md"
_DOC_10 = "onnx-tensorrt 10.1-GA, docs/operators.md"
_DOC_10_15 = "onnx-tensorrt for TensorRT 10.15, docs/operators.md"
_PARSER_8 = "onnx-tensorrt 8.6-GA, builtin_op_importers.cpp"
_PARSER_10 = "onnx-tensorrt 10.1-GA, onnxOpImporters.cpp"
_HEADER = "TensorRT, include/NvInfer.h"
_TRIED = "the TensorRT-RTX 1.7 builder, compared in tests/compiler/targets"

# Ops by the kind of data that they take. A release says which types each kind stands for.
_REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare"""
_REAL = """Acos Acosh Asin Asinh Atan Atanh AveragePool BatchNormalization Ceil Celu Clip Conv
    ConvTranspose Cos Cosh CumSum DeformConv Dropout Einsum Elu Erf Exp Floor GRU Gemm
    GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GroupNormalization HardSigmoid
    HardSwish InstanceNormalization IsInf LRN LSTM LayerNormalization LeakyRelu Log LogSoftmax
    LpNormalization LpPool MatMul MaxPool MeanVarianceNormalization NonMaxSuppression PRelu Pow
    QuantizeLinear RNN RandomNormalLike RandomUniformLike Reciprocal Relu Resize RoiAlign Round
    Selu Sigmoid Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Upsample"""
_NUMERIC = """Abs Add ArgMax ArgMin DepthToSpace Div Equal Greater GreaterOrEqual IsNaN Less
    LessOrEqual Max Mean Min Mod Mul Neg Pad Range Scatter ScatterElements ScatterND Shrink Sign
    SpaceToDepth Sub Sum TopK"""
_ANY = """And Cast Concat Constant ConstantOfShape DequantizeLinear Expand EyeLike Flatten Gather
    GatherElements GatherND Identity If Loop NonZero Not OneHot Or RandomNormal RandomUniform
    Reshape ReverseSequence Scan Shape Size Slice Split Squeeze Tile Transpose Trilu Unsqueeze
    Where Xor"""


# Doubles are narrowed to float32, and on 8.6 int64 to int32, so both are taken.
_FLOATS_8 = ("FLOAT", "FLOAT16", "DOUBLE")
_FLOATS_10 = (*_FLOATS_8, "BFLOAT16")
_INTEGERS = ("INT32", "INT64")

_OPS_8 = (
    op_table(f"{_REAL} {_REDUCTIONS}", *_FLOATS_8)
    | op_table(_NUMERIC, *_FLOATS_8, *_INTEGERS)
    | op_table(_ANY)
)
_OPS_10 = (
    op_table(f"{_REAL} Gelu Hardmax Mish", *_FLOATS_10)
    | op_table(f"{_NUMERIC} {_REDUCTIONS} Relu", *_FLOATS_10, *_INTEGERS)
    | op_table(f"{_ANY} CastLike")
)
_OPS_10_15 = (
    _OPS_10
    | op_table("Pow", *_FLOATS_10, *_INTEGERS)
    | op_table("Attention RMSNormalization RotaryEmbedding STFT", *_FLOATS_10)
    | op_table("BlackmanWindow HammingWindow HannWindow TensorScatter")
)

_COMMON: tuple[Rule, ...] = (
    rules.StandardDomain(source=_DOC_10),
    rules.TopKCount(MAX_TOP_K, source=_HEADER),
    rules.SymmetricQuantisation(source=_DOC_10),
    rules.Rank(8, source=_HEADER),
    rules.LinearResize(last_axes=3, source=_PARSER_8),
    rules.Attribute("Resize", "antialias", (0,), source=_DOC_10),
    rules.Attribute("ScatterND", "reduction", ("none",), source=_DOC_10),
    rules.Attribute("MaxPool", "dilations", (1,), source=_DOC_10),
    rules.Attribute("AveragePool", "dilations", (1,), source=_DOC_10),
    rules.Attribute("ScatterElements", "reduction", ("none",), source=_PARSER_10),
    rules.ConstantInput(_REDUCTIONS.split(), 1, "axes", source=_DOC_10),
    rules.ConstantInput(["CumSum"], 1, "axis", source=_DOC_10),
)
_TENSORRT: tuple[Rule, ...] = (
    *_COMMON,
    rules.TopKAxis(last_axes=4, source=_HEADER),
    rules.Attribute("TopK", "sorted", (1,), source=_DOC_10),
    rules.Elements(2**31 - 1, source=_HEADER),
    rules.Uint8AtEdges(("FLOAT", "FLOAT16"), source=_DOC_10),
    rules.Refuse(["RoiAlign", "DeformConv"], "needs a plugin", source=_PARSER_10),
    rules.Attribute("Resize", "mode", ("nearest", "linear"), source=_DOC_10),
)
_CONSTANT_AXES = rules.ConstantInput(["Squeeze", "Unsqueeze"], 1, "axes", source=_DOC_10)

RULES_8: tuple[Rule, ...] = (
    rules.Operators(_OPS_8, source=_DOC_8),
    rules.Refuse(["InstanceNormalization"], "needs a plugin", source=_PARSER_8),
    rules.NarrowIntegers(source=_DOC_8),
    rules.NoFunctions(source="onnx-tensorrt, ModelImporter.cpp, where 10.0-GA adds them"),
    _CONSTANT_AXES,
    *_TENSORRT,
)
_RULES_10 = (rules.Operators(_OPS_10, source=_DOC_10), _CONSTANT_AXES, *_TENSORRT)
_RULES_10_15 = (rules.Operators(_OPS_10_15, source=_DOC_10_15), *_TENSORRT)
_OPS_RTX = _OPS_10_15 | op_table("Clip", *_FLOATS_10, *_INTEGERS) | op_table("Equal")
RULES_RTX: tuple[Rule, ...] = (
    rules.Operators(_OPS_RTX, source=f"{_DOC_10_15}, and {_TRIED}"),
    rules.Uint8AtEdges(("FLOAT", "FLOAT16", "INT32"), source=_TRIED),
    rules.ConstantInput(["Squeeze", "Unsqueeze"], 1, "axes", source=_TRIED),
    rules.Refuse(["NonZero", "NonMaxSuppression"], "has a data-dependent shape", source=_TRIED),
    rules.Refuse(["RoiAlign", "DeformConv"], "needs a plugin", source=_TRIED),
    *_COMMON,
)

_NARROW = Choices(avoids=AVOIDED, max_top_k=MAX_TOP_K)
# Each op of a layer was built by itself, with TensorRT-RTX 1.7.
_NOT_IN_BF16 = ("ConvTranspose", "HardSwish", "Mish")
_WIDE = Choices(avoids=AVOIDED, lacks_in_bf16=_NOT_IN_BF16, max_top_k=MAX_TOP_K, index_type="INT64")

TENSORRT = Target(
    (
        Release("tensorrt", "8.6", 17, RULES_8, _NARROW),
        Release("tensorrt", "10.0", 20, _RULES_10, _WIDE),
        Release("tensorrt", "10.15", 24, _RULES_10_15, _WIDE),
        Release("tensorrt", "11.5", 25, _RULES_10_15, _WIDE),
    )
)
TENSORRT_RTX = Target((Release("tensorrt_rtx", "1.7", 24, RULES_RTX, _WIDE),))
