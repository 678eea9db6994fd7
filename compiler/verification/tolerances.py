"""How far a compiled model may be from torchvision."""

from dataclasses import dataclass, fields, replace

from detc.compiler.spec.spec import Spec


@dataclass(frozen=True)
class Distances:
    """Largest differences: boxes and keypoints in source pixels, scores and masks as they are."""

    box: float = 0.0
    score: float = 0.0
    mask: float = 0.0
    keypoint: float = 0.0

    def __or__(self, other: "Distances") -> "Distances":
        return Distances(
            *(max(getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        )


_DEFAULTS = {
    "fp32": Distances(box=0.05, score=1e-4, mask=2e-3, keypoint=0.05),
    "fp16": Distances(box=2.0, score=0.02, mask=0.1, keypoint=2.0),
}


def tolerances_of(spec: Spec, precision: str) -> Distances:
    given = {f.name: spec[f"verify.{f.name}_tolerance"] for f in fields(Distances)}
    return replace(_DEFAULTS[precision], **{k: v for k, v in given.items() if v is not None})
