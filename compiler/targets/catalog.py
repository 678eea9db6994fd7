"""Every target, by name."""

from detc.compiler.targets import onnxruntime, openvino, tensorrt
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
_AVOIDED = (*tensorrt.AVOIDED, "HardSigmoid")
_PORTABLE_CHOICES = Choices(avoids=_AVOIDED, max_top_k=tensorrt.MAX_TOP_K, gather_elements=1 << 22)

TARGETS = {
    target.name: target
    for target in (
        Target((Release("portable", "", 17, _PORTABLE_RULES, _PORTABLE_CHOICES),)),
        onnxruntime.ONNXRUNTIME,
        onnxruntime.CUDA,
        tensorrt.TENSORRT,
        tensorrt.TENSORRT_RTX,
        openvino.OPENVINO,
    )
}


def release(name: str, version: str | None = None) -> Release:
    if name not in TARGETS:
        raise DetcError(f"there is no target `{name}`: {suggest(name, TARGETS)}")
    return TARGETS[name].at(version)
