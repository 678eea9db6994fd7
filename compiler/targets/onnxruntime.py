"""ONNX Runtime, on the CPU and with its CUDA provider."""

from detc.compiler.targets import rules
from detc.compiler.targets.passes import STANDARD_PASSES, Pass, passes_for_a_cpu
from detc.compiler.targets.rules import Rule, op_table
from detc.compiler.targets.target import Choices, Release, Target

_REGISTRY = "the kernel registries of ONNX Runtime 1.22 and 1.32"
_KERNELS = "onnxruntime, docs/OperatorKernels.md"
_CUDA_SOURCE = "onnxruntime, core/providers/cuda/cuda_execution_provider.cc"

# The CPU provider runs fp16 by casting it to fp32.
_FLOATS = ("FLOAT", "FLOAT16", "DOUBLE")
_NUMBERS = (*_FLOATS, "INT32", "INT64")

_CPU_TYPES = (
    op_table("Conv ConvTranspose", "FLOAT", "FLOAT16")
    | op_table("Relu", *_FLOATS, "INT32", "INT8")
    | op_table("Where", *_NUMBERS, "UINT8", "STRING")
    | op_table("ReduceSum", *_NUMBERS)
)
_CPU: tuple[Rule, ...] = (
    rules.Operators(_CPU_TYPES, complete=False, source=_REGISTRY),
    rules.Refuse(["ImageDecoder"], "has no kernel", source=_REGISTRY),
)
RULES_CPU = (*_CPU, rules.Refuse(["DeformConv"], "has no kernel", source=_REGISTRY))

# An op with no CUDA kernel would run on the CPU, and so break the CUDA graph.
_CUDA_REAL = """ArgMax ArgMin AveragePool BatchNormalization Ceil Clip Conv ConvTranspose Cos
    DepthToSpace Dropout Einsum Elu Erf Exp Floor GRU Gemm GlobalAveragePool GlobalMaxPool
    HardSigmoid InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Log
    LogSoftmax MatMul MaxPool PRelu Pad QuantizeLinear RNN Reciprocal ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMean ReduceProd ReduceSumSquare Relu Resize Round Selu Sigmoid Sin Softmax
    Softplus Softsign SpaceToDepth Sqrt Sum Tanh ThresholdedRelu Upsample"""
_CUDA_NUMERIC = """Abs Add CumSum Div Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg
    Pow Range ReduceMax ReduceMin ReduceSum Shrink Sign Sub Tile TopK Where"""
_CUDA_ANY = """And Cast Compress Concat ConcatFromSequence Constant ConstantOfShape
    Equal Expand EyeLike Flatten Gather GatherElements GatherND Identity If Loop MatMulInteger
    NonMaxSuppression NonZero Not OneHot Or RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike Reshape ReverseSequence Scan Scatter ScatterElements ScatterND SequenceAt
    SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape Size Slice
    Split Squeeze Transpose Trilu Unsqueeze Xor"""
_CUDA_OPS = (
    op_table(_CUDA_REAL, *_FLOATS)
    | op_table(_CUDA_NUMERIC, *_NUMBERS)
    | op_table("GridSample RoiAlign", "FLOAT")
    | op_table("DequantizeLinear", "INT8", "UINT8")
    | op_table(_CUDA_ANY)
)
RULES_CUDA: tuple[Rule, ...] = (
    rules.Operators(_CUDA_OPS, source=_KERNELS),
    rules.Attribute("ArgMax", "select_last_index", (0,), source=_CUDA_SOURCE),
    rules.Attribute("ArgMin", "select_last_index", (0,), source=_CUDA_SOURCE),
    rules.Refuse(
        ["If", "Loop", "Scan"],
        "cannot be captured in a CUDA graph",
        source="onnxruntime, pull request 9978, which added CUDA graphs",
    ),
)

# Small blocks and chunks stay in the cache, and a Loop skips the work that a picture does not need.
ON_CPU = Choices(
    loops=True,
    second_tries=True,
    exact_products=True,
    moves_bytes=True,
    multiplies_bytes=True,
    transposes_for_softmax=True,
    longest_top_k_row=None,
    index_type="INT64",
    nms_block=256,
    gather_elements=1 << 20,
)
_CPU_PASSES = passes_for_a_cpu(
    int8=Pass.INT8_UNSIGNED,
    in_the_middle=(Pass.WINOGRAD, Pass.CHANNELS_LAST),
    at_the_end=(Pass.SHIELD, Pass.UNSHARE, Pass.LOOP_WEIGHTS),
)
ONNXRUNTIME = Target(
    (
        Release("onnxruntime", "1.22", 22, RULES_CPU, ON_CPU, _CPU_PASSES),
        Release("onnxruntime", "1.32", 28, _CPU, ON_CPU, _CPU_PASSES),
    )
)

_ON_GPU = Choices(moves_bytes=True, index_type="INT64", gather_elements=1 << 28)
# The CUDA provider has no int8 convolutions.
_GPU_PASSES = tuple(step for step in STANDARD_PASSES if step is not Pass.INT8_SYMMETRIC)
# Past opset 18, Resize and Pad long had no CUDA kernel.
CUDA = Target((Release("cuda", "1.22", 18, RULES_CUDA, _ON_GPU, _GPU_PASSES),))
