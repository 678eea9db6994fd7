"""The passes that a target can list. They go by name, so that reading a target loads no ONNX."""

from enum import Enum


class Pass(Enum):
    FUSE_NORMS = "fuse norms"
    INT8_SYMMETRIC = "int8, symmetric"
    INT8_UNSIGNED = "int8, unsigned"
    INT8_AFTER_ACTIVATIONS = "int8, after activations"
    INT8_WHOLE = "int8, in and out"
    INLINE = "inline"
    FOLD = "fold"
    MERGE_FOCUS = "merge focus"
    SKIP_BARS = "skip bars"
    ENLARGE_LATE = "enlarge late"
    SPARSE_HEADS = "sparse heads"
    FP16 = "fp16"
    BF16 = "bf16"
    WEIGHTED_SUMS = "weighted sums"
    WINOGRAD = "Winograd"
    CHANNELS_LAST = "channels last"
    SIMPLIFY = "simplify"
    CHEAPEN_CHECKS = "cheapen checks"
    SINK = "sink"
    LOOP_LAYOUT = "maps into loops by pixel"
    EXPAND = "expand"
    CONVERT_OPSET = "convert opset"
    UNSHARE = "unshare zero points"
    SHIELD = "shield loops"
    EXACT_SILU = "exact SiLU"
    SEPARATE = "separate readers"
    LOOP_WEIGHTS = "weights into loops"


INT8_PASSES = {
    Pass.INT8_SYMMETRIC,
    Pass.INT8_UNSIGNED,
    Pass.INT8_AFTER_ACTIVATIONS,
    Pass.INT8_WHOLE,
}


def standard_passes(*, before_narrowing: tuple[Pass, ...] = ()) -> tuple[Pass, ...]:
    return (
        Pass.FUSE_NORMS,
        Pass.INT8_SYMMETRIC,
        Pass.INLINE,
        Pass.FOLD,
        *before_narrowing,
        Pass.FP16,
        Pass.BF16,
        Pass.WEIGHTED_SUMS,
        Pass.SIMPLIFY,
        Pass.CHEAPEN_CHECKS,
        Pass.EXPAND,
        Pass.FOLD,
        Pass.CONVERT_OPSET,
    )


STANDARD_PASSES = standard_passes()


def passes_for_a_cpu(
    *, int8: Pass, in_the_middle: tuple[Pass, ...], at_the_end: tuple[Pass, ...] = ()
) -> tuple[Pass, ...]:
    """Each runtime adds its own: in the middle for speed, and at the end for its quirks."""
    return (
        Pass.FUSE_NORMS,
        int8,
        Pass.INLINE,
        Pass.FOLD,
        Pass.MERGE_FOCUS,
        Pass.SIMPLIFY,
        Pass.SKIP_BARS,
        Pass.ENLARGE_LATE,
        Pass.SPARSE_HEADS,
        Pass.FOLD,
        Pass.FP16,
        *in_the_middle,
        Pass.SIMPLIFY,
        Pass.CHEAPEN_CHECKS,
        Pass.EXPAND,
        Pass.FOLD,
        Pass.SINK,
        *at_the_end,
        Pass.CONVERT_OPSET,
    )


def passes_for_an_npu(*, for_its_quirks: tuple[Pass, ...] = ()) -> tuple[Pass, ...]:
    """None of them mixes the network with the steps around it, as those for a CPU do."""
    return (
        Pass.FUSE_NORMS,
        Pass.INT8_WHOLE,
        Pass.INLINE,
        Pass.FOLD,
        Pass.MERGE_FOCUS,
        Pass.SIMPLIFY,
        *for_its_quirks,
        Pass.EXPAND,
        Pass.FOLD,
        Pass.FP16,
        Pass.SIMPLIFY,
        Pass.CHEAPEN_CHECKS,
        Pass.EXPAND,
        Pass.FOLD,
        Pass.SINK,
        Pass.SHIELD,
        Pass.CONVERT_OPSET,
    )
