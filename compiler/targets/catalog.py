"""Every target, by name."""

from detc.compiler.targets import tensorrt
from detc.compiler.targets.target import Lowering, Release, Target

PORTABLE = Target(
    (
        Release(
            "portable",
            "",
            17,
            (*tensorrt.RULES_8, *tensorrt.RULES_RTX),
            Lowering(max_top_k=tensorrt.MAX_TOP_K),
        ),
    )
)

TARGETS = {target.name: target for target in (PORTABLE, tensorrt.TENSORRT, tensorrt.TENSORRT_RTX)}
