"""Whether a compiled model takes and gives what a spec says."""

from collections.abc import Iterator

from detc.compiler.frontends.interface import Translation
from detc.compiler.program.described import ClassScores, ReadValues
from detc.compiler.program.outputs import Outputs
from detc.compiler.spec.reading import parse_stored
from detc.runtime.errors import DetcError
from detc.runtime.model import contract
from detc.runtime.model.carried import Stage
from detc.runtime.model.metadata import Metadata


def require_same_contract(wanted: Translation, model: Metadata) -> None:
    """Otherwise the comparison would vouch for a model that the spec's hosts cannot use."""
    for what, theirs, ours in _contract(wanted, model):
        if theirs != ours:
            raise DetcError(
                f"the model was compiled from another spec: its {what} is {theirs}, not {ours}"
            )


def _reads(stage: Stage) -> list[str]:
    return sorted(parse_stored(stage.spec).read.model_fields_set)


def _contract(wanted: Translation, model: Metadata) -> Iterator[tuple[str, object, object]]:
    program = wanted.program
    for name, in_the_spec in program.input:
        yield f"input's {name}", getattr(model.input, name), in_the_spec
    came_narrow = model.prequantised and program.export.precision == "fp32"
    yield (
        "precision",
        model.precision,
        wanted.original_precision if came_narrow else program.precision,
    )
    yield "list of adjustable inputs", list(model.controls), list(program.controls)
    yield "form of outputs", model.outputs, program.the(Outputs).layout
    yield "form of masks", model.masks, program.masks
    yield "having keypoints", model.gives(contract.KEYPOINTS), program.has_keypoints
    yield "having rotated boxes", model.gives(contract.ROTATED_BOXES), program.has_rotated_boxes
    yield "having `values`", model.gives(contract.VALUES), bool(program.find(ReadValues))
    yield "having class scores", model.gives(contract.CLASS_SCORES), bool(program.find(ClassScores))
    yield "list of stages", [s.name for s in model.stages], [s.about.name for s in wanted.stages]
    for theirs, ours in zip(model.stages, wanted.stages, strict=True):
        yield f"`read` in `{theirs.name}`", _reads(theirs), _reads(ours.about)
    yield "number of classes", len(model.class_names), len(program.class_names)
    for label, name in enumerate(program.class_names):
        yield f"class {label}", model.class_names[label], name
