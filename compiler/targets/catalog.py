"""Every target, by name."""

from detc.compiler.common.opset import DEFAULT_OPSET
from detc.compiler.targets import npus, onnxruntime, openvino, tensorrt
from detc.compiler.targets.passes import Pass, standard_passes
from detc.compiler.targets.target import Choices, Release, Target
from detc.grammar.diagnostics import suggest
from detc.runtime.errors import DetcError

# Spelled out, because a target that is added later must never narrow it.
_PORTABLE_RULES = (
    *tensorrt.RULES_8,
    *tensorrt.RULES_RTX,
    *onnxruntime.RULES_CPU,
    *onnxruntime.RULES_CUDA,
    *openvino.RULES,
)
# OpenCV 5.1 gives a product with a HardSigmoid the shape of that, not the broadcast one.
# WebGPU has no Or, and no SpaceToDepth, which ONNX Runtime would make of a focus layer.
_AVOIDED = (*tensorrt.AVOIDED, "HardSigmoid", "Or")
_PORTABLE_PASSES = standard_passes(before_narrowing=(Pass.MERGE_FOCUS,))
_PORTABLE_CHOICES = Choices(avoids=_AVOIDED, max_top_k=tensorrt.MAX_TOP_K, gather_elements=1 << 22)

TARGETS = {
    target.name: target
    for target in (
        Target(
            (
                Release(
                    "portable",
                    "",
                    DEFAULT_OPSET,
                    _PORTABLE_RULES,
                    _PORTABLE_CHOICES,
                    _PORTABLE_PASSES,
                ),
            )
        ),
        onnxruntime.ONNXRUNTIME,
        onnxruntime.CUDA,
        tensorrt.TENSORRT,
        tensorrt.TENSORRT_RTX,
        openvino.OPENVINO,
        npus.QNN,
        npus.RKNN,
    )
}


def release(name: str, version: str | None = None) -> Release:
    if name not in TARGETS:
        raise DetcError(f"there is no target `{name}`: {suggest(name, TARGETS)}")
    return TARGETS[name].at(version)
