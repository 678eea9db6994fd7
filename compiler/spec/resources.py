"""What the text of `weights`, `factory` and `classes` refers to."""

import re
from dataclasses import dataclass
from pathlib import Path

from detc.compiler.common.errors import SpecError
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.text import read_text
from detc.grammar.diagnostics import respelt
from detc.runtime.errors import DetcError, first_line

_OUR_HEADS = "detc.specs.heads"
_SAVED_BY_TRANSFORMERS = ("*config.json", "*.safetensors*", "*.bin*")


@dataclass(frozen=True)
class RandomWeights:
    pass


@dataclass(frozen=True)
class NamedWeights:
    name: str


@dataclass(frozen=True)
class HubFile:
    repository: str
    name: str
    revision: str | None
    kind: str


Weights = RandomWeights | NamedWeights | HubFile | Path


def weights(spec: Spec) -> Weights | None:
    written = spec.settings.model.weights
    if written is None:
        return None
    if written.lower() == "random":
        return RandomWeights()
    if re.fullmatch(r"DEFAULT|COCO_(V[0-9]+|LEGACY)", written.upper()):
        return NamedWeights(written.upper())
    try:
        if hub := hub_file(written):
            return hub
    except DetcError as error:
        raise spec.at("model.weights").error(str(error)) from None
    if "://" in written:
        hint = 'download the file first, or write "hf://owner/repo/file"'
        raise spec.at("model.weights").error("weights cannot come from this address", hint)
    return spec.path("model.weights", written)


def hub_file(written: str) -> HubFile | None:
    if not written.startswith("hf://"):
        return None
    from huggingface_hub import parse_hf_uri  # slow, and most specs have no such address

    try:
        address = parse_hf_uri(written)
    except ValueError as error:
        raise DetcError(first_line(error)) from None
    if not address.path_in_repo:
        raise DetcError(f'{written} names no file: write "hf://owner/repo@revision/file"')
    return HubFile(address.id, address.path_in_repo, address.revision, address.type)


@dataclass(frozen=True)
class Function:
    where: Path | str
    """A file, or a module's name."""
    name: str


def factory(spec: Spec) -> Function | None:
    return _function(spec, "model.factory", spec.settings.model.factory)


def head_function(spec: Spec) -> Function | None:
    return _function(spec, "head.function", spec.settings.head.function)


def reference(spec: Spec) -> Function | None:
    return _function(spec, "verify.reference", spec.settings.verify.reference)


def annotations(spec: Spec) -> Path | None:
    written = spec.settings.verify.annotations
    return None if written is None else spec.path("verify.annotations", written)


def _function(spec: Spec, key: str, written: str | None) -> Function | None:
    if written is None:
        return None
    where, _, name = written.rpartition(":")
    return Function(spec.path(key, where) if where.endswith(".py") else where, name)


def key_that_runs_code(spec: Spec) -> str | None:
    """The first by which loading the model would run Python that is not detc's own."""
    read, model = head_function(spec), spec.settings.model
    runs_code = {
        "model.factory": bool(model.factory),
        "model.trust_pickle": bool(model.trust_pickle),
        "head.function": bool(read and read.where != _OUR_HEADS),
    }
    return next((key for key, does in runs_code.items() if does), None)


def onnx_file(spec: Spec) -> Path | None:
    written = spec.settings.model.onnx
    return None if written is None else spec.path("model.onnx", written)


def calibration(spec: Spec) -> Path | None:
    folder = spec.settings.export.calibration
    return None if folder is None else spec.path("export.calibration", folder)


def model_files(spec: Spec) -> dict[str, Path]:
    """By the keys that name them."""
    build, read = factory(spec), head_function(spec)
    named = {
        "model.factory": build and build.where,
        "model.weights": weights(spec),
        "model.onnx": onnx_file(spec),
        "head.function": read and read.where,
    }
    return {key: path for key, path in named.items() if isinstance(path, Path)}


def files(spec: Spec) -> list[Path]:
    """Every file that the spec is read from or names."""
    found = [Path(span.source.name) for span in spec.spans.values()]
    if isinstance(classes := spec.settings.model.classes, str):
        found.append(spec.path("model.classes", classes))
    if isinstance(symbols := spec.settings.read.text.alphabet, str) and symbols.endswith(".txt"):
        found.append(spec.path("read.text.alphabet", symbols))
    for name in ("transformers", "processor"):
        if saved := getattr(spec.settings.model, name):
            folder = spec.path(f"model.{name}", saved)
            found += (file for pattern in _SAVED_BY_TRANSFORMERS for file in folder.glob(pattern))
    own_code = reference(spec)
    others = (own_code and own_code.where, annotations(spec))
    return [*found, *model_files(spec).values(), *(p for p in others if isinstance(p, Path))]


def class_names(spec: Spec) -> list[str] | None:
    classes = spec.settings.model.classes
    if not isinstance(classes, str):
        return classes if isinstance(classes, list) else None
    from detc.compiler.spec.class_lists import read_class_names  # most specs need no YAML

    try:
        return read_class_names(spec.path("model.classes", classes))
    except DetcError as error:
        raise spec.at("model.classes").error(
            str(error), "give a file with one name a line"
        ) from None


def class_count(spec: Spec) -> int | None:
    classes = spec.settings.model.classes
    if isinstance(classes, int):
        return classes
    names = class_names(spec)
    return None if names is None else len(names)


def alphabet(spec: Spec) -> tuple[str, ...]:
    """In a file, a line that holds only a space is that symbol."""
    written = spec.settings.read.text.alphabet or ()
    if not (isinstance(written, str) and written.endswith(".txt")):
        return tuple(written)
    try:
        lines = read_text(spec.path("read.text.alphabet", written)).split("\n")
    except DetcError as error:
        raise spec.at("read.text.alphabet").error(str(error), "give one symbol a line") from None
    return tuple(filter(None, (line.removesuffix("\r") for line in lines)))


def labels(spec: Spec, names: list[str]) -> list[int] | None:
    """The labels that `only` keeps, in a detector's `postprocess` or in a stage's `region`."""
    block = "region" if spec.is_a_stage else "postprocess"
    wanted, place = getattr(spec.settings, block).only.classes, spec.at(f"{block}.only.classes")
    if wanted is None:
        return None
    for item in wanted:
        if isinstance(item, int) and item >= len(names):
            hint = f"labels go from 0 to {len(names) - 1}"
            raise place.error(f"the model has no label {item}", hint)
        if isinstance(item, str) and item not in names:
            raise SpecError(respelt(place.problem(f"the model has no class `{item}`"), item, names))
    return [label for label, name in enumerate(names) if label in wanted or name in wanted]


def thresholds(spec: Spec, names: list[str]) -> list[float] | None:
    """If there is one for each class."""
    given = spec.settings.postprocess.threshold.score
    if not isinstance(given, list):
        return None
    if len(given) != len(names):
        message = f"there are {len(given)} thresholds, for {len(names)} classes"
        hint = "give one for each label from 0, a background's too"
        raise spec.at("postprocess.threshold.score").error(message, hint)
    return given
