"""What the text of `weights`, `factory` and `classes` refers to."""

import re
from dataclasses import dataclass
from pathlib import Path

from detc.compiler.spec.spec import Spec
from detc.compiler.spec.text import read_class_names
from detc.grammar.diagnostics import suggest
from detc.runtime.errors import DetcError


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


Weights = RandomWeights | NamedWeights | HubFile | Path


def weights(spec: Spec) -> Weights | None:
    written = spec.settings.model.weights
    if written is None:
        return None
    if written.lower() == "random":
        return RandomWeights()
    if re.fullmatch(r"DEFAULT|COCO_(V[0-9]+|LEGACY)", written.upper()):
        return NamedWeights(written.upper())
    if hub := hub_file(written):
        return hub
    if "://" in written:
        hint = 'download the file first, or write "hf://owner/repo/file"'
        raise spec.error("model.weights", "weights cannot come from this address", hint)
    return spec.path("model.weights")


def hub_file(written: str) -> HubFile | None:
    parts = re.fullmatch(r"hf://([^/]+/[^/]+)/(.+)", written)
    return HubFile(parts[1], parts[2]) if parts else None


def factory(spec: Spec) -> tuple[Path | str, str] | None:
    """The file or module, and the function's name."""
    if spec.settings.model.factory is None:
        return None
    where, _, function = spec.settings.model.factory.rpartition(":")
    return spec.path("model.factory", where) if where.endswith(".py") else where, function


def files(spec: Spec) -> list[object]:
    """Every path that the spec is read from or names, among other things."""
    sources = [Path(span.source.name) for span in spec.spans.values()]
    classes = spec.path("model.classes") if isinstance(spec["model.classes"], str) else None
    return [*sources, weights(spec), *(factory(spec) or ()), classes]


def class_names(spec: Spec) -> list[str] | None:
    classes = spec.settings.model.classes
    if not isinstance(classes, str):
        return classes if isinstance(classes, list) else None
    try:
        return read_class_names(spec.path("model.classes"))
    except DetcError as error:
        raise spec.error("model.classes", str(error), "give a file with one name a line") from None


def class_count(spec: Spec) -> int | None:
    classes = spec.settings.model.classes
    return classes if isinstance(classes, int) else len(class_names(spec) or ()) or None


def labels(spec: Spec, names: list[str]) -> list[int] | None:
    """The labels that `only` keeps."""
    key = "postprocess.only.classes"
    if spec[key] is None:
        return None
    for item in spec[key]:
        if isinstance(item, int) and item >= len(names):
            hint = f"labels go from 0 to {len(names) - 1}"
            raise spec.error(key, f"the model has no label {item}", hint)
        if isinstance(item, str) and item not in names:
            raise spec.error(key, f"the model has no class `{item}`", suggest(item, names))
    return [label for label, name in enumerate(names) if label in spec[key] or name in spec[key]]
