"""Whether a compiled model is the one that a spec describes."""

from collections.abc import Iterator

from detc.compiler.loading.state import weights_hash
from detc.compiler.planning.plan import Plan
from detc.compiler.provenance import portable_text
from detc.runtime import contract
from detc.runtime.errors import DetcError
from detc.runtime.metadata import Metadata


def require_same_contract(plan: Plan, model: Metadata) -> None:
    """Otherwise the comparison would vouch for a model that the spec's hosts cannot use."""
    outputs = [tensor.name for tensor in model.output_tensors]
    pairs: dict[str, tuple[object, object]] = {
        **{f"input's {name}": (getattr(model.input, name), own) for name, own in plan.input},
        "precision": (model.precision, plan.spec["export.precision"]),
        "form of outputs": (model.outputs, plan.spec["export.outputs"]),
        "form of masks": (model.masks, plan.mask_format),
        "having keypoints": (contract.KEYPOINTS in outputs, plan.has("postprocess.keypoints")),
        "number of classes": (len(model.class_names), len(plan.class_names)),
    }
    names = enumerate(zip(model.class_names, plan.class_names, strict=False))
    for what, (theirs, ours) in (pairs | {f"class {label}": pair for label, pair in names}).items():
        if theirs != ours:
            raise DetcError(
                f"the model was compiled from another spec: its {what} is {theirs}, not {ours}"
            )


def differences(plan: Plan, model: Metadata) -> Iterator[str]:
    """Those that the detections will show, if they matter."""
    if weights_hash(plan.model) != model.weights_sha256:
        yield "the model was compiled from other weights than the spec's"
    ours, theirs = (_after_the_model(text) for text in (portable_text(plan), model.spec))
    if other := [line.strip() for line in theirs if line.startswith(" ") and line not in ours]:
        yield f"the model was compiled with other settings: {'; '.join(other)}"


def _after_the_model(spec: str) -> list[str]:
    return spec.rpartition("input {\n")[2].splitlines()
