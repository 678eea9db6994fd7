"""Whether a compiled model is the one that a spec describes."""

from collections.abc import Iterator

from detc.compiler.frontends.interface import Translation
from detc.compiler.program import Program
from detc.compiler.program.networks import KeypointHead
from detc.compiler.program.postprocess import Outputs
from detc.compiler.spec.portable import portable
from detc.compiler.spec.reading import parse_stored
from detc.compiler.spec.vocabulary import parent
from detc.compiler.spec.writing import write_items
from detc.runtime import contract
from detc.runtime.errors import DetcError
from detc.runtime.metadata import Metadata


def require_same_contract(program: Program, model: Metadata) -> None:
    """Otherwise the comparison would vouch for a model that the spec's hosts cannot use."""
    for what, theirs, ours in _contract(program, model):
        if theirs != ours:
            raise DetcError(
                f"the model was compiled from another spec: its {what} is {theirs}, not {ours}"
            )


def _contract(program: Program, model: Metadata) -> Iterator[tuple[str, object, object]]:
    for name, own in program.input:
        yield f"input's {name}", getattr(model.input, name), own
    has_keypoints = any(tensor.name == contract.KEYPOINTS for tensor in model.output_tensors)
    yield "precision", model.precision, program.export.precision
    yield "form of outputs", model.outputs, program.the(Outputs).layout
    yield "form of masks", model.masks, program.masks
    yield "having keypoints", has_keypoints, program.find(KeypointHead) is not None
    yield "number of classes", len(model.class_names), len(program.class_names)
    for label, name in enumerate(program.class_names):
        yield f"class {label}", model.class_names[label], name


def differences(wanted: Translation, model: Metadata) -> Iterator[str]:
    """Those that the detections will show, if they matter."""
    if wanted.weights_sha256 != model.weights_sha256:
        yield "the model was compiled from other weights than the spec's"
    ours = write_items(portable(wanted.spec.settings, wanted.program.class_names))
    theirs = write_items(parse_stored(model.spec))
    other = [
        text for key, text in theirs.items() if parent(key) != "model" and ours.get(key) != text
    ]
    if other:
        yield f"the model was compiled with other settings: {'; '.join(other)}"
