"""OpenVINO."""

from detc.compiler.targets import rules
from detc.compiler.targets.passes import Pass, passes_for_a_cpu
from detc.compiler.targets.target import Choices, Release, Target

_TRIED = "each ONNX op, given to the frontends of OpenVINO 2025.1 and 2026.5"

_NEVER = """Bernoulli BitCast CausalConvWithState ConcatFromSequence CumProd Det ImageDecoder
    LinearAttention MelWeightMatrix Optional OptionalGetElement OptionalHasElement RegexFullMatch
    SequenceConstruct SequenceErase SequenceInsert SequenceLength SequenceMap SplitToSequence
    StringConcat StringNormalizer StringSplit SwiGLU TfIdfVectorizer"""
_NOT_YET = """Attention Col2Im DeformConv LpPool MaxUnpool RMSNormalization RotaryEmbedding
    SequenceAt SequenceEmpty TensorScatter"""

RULES = (rules.Refuse(f"{_NEVER} {_NOT_YET}".split(), "has no conversion", source=_TRIED),)
_RULES_2026 = (rules.Refuse(_NEVER.split(), "has no conversion", source=_TRIED),)

_ON_CPU = Choices(
    second_tries=True,
    gathers_elements=True,
    longest_top_k_row=None,
    moves_bytes=True,
    nms_block=512,
    gather_elements=1 << 22,
)

_PASSES = passes_for_a_cpu(
    int8=Pass.INT8_AFTER_ACTIVATIONS, in_the_middle=(Pass.BF16,), at_the_end=(Pass.LOOP_LAYOUT,)
)

OPENVINO = Target(
    (
        Release("openvino", "2025.1", 22, RULES, _ON_CPU, _PASSES),
        Release("openvino", "2026.5", 28, _RULES_2026, _ON_CPU, _PASSES),
    )
)
