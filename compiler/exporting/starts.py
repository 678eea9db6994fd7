"""For each kind of model: the spec that it starts from."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from detc.compiler.driver import drafting
from detc.compiler.frontends.interface import DraftRequest, Translation, WithProcessor
from detc.compiler.frontends.shared.drafts import Values
from detc.compiler.spec.class_lists import read_class_names
from detc.compiler.spec.writing import write_value
from detc.compiler.verification.data.dataset import Pipeline
from detc.grammar.source import Source
from detc.runtime.system.calls import WrongArgument
from detc.runtime.system.files import PathLike
from detc.runtime.system.libraries import require

NAME = "model.det"


@dataclass(frozen=True)
class Start:
    spec: PathLike | Source
    live: object | None = None
    overrides: Sequence[str] = ()
    reference: Callable[[Translation], Pipeline] | None = None
    """Code from outside the spec, which is to confirm it."""


def as_overrides(values: Values) -> list[str]:
    given = {key: value for key, value in values.items() if value is not None}
    return [f"{key}={write_value(key, value)}".replace("\n", " ") for key, value in given.items()]


def names_in(request: DraftRequest) -> list[str] | None:
    return read_class_names(request.classes) if request.classes else None


def write_names(names: Sequence[str], folder: Path) -> Path:
    (path := folder / "classes.json").write_text(json.dumps(list(names)))
    return path


def _frame(request: DraftRequest) -> str:
    height, width = request.largest or request.size
    prefix = "max_" if request.largest else ""
    return f"input {{ {prefix}height = {height} {prefix}width = {width} }}\n"


def of_torchvision(model: object, request: DraftRequest) -> Start:
    """All else is read off the model itself."""
    classes = as_overrides({"model.classes": names_in(request)})
    return Start(Source(NAME, _frame(request), Path.cwd()), model, classes)


def of_transformers(model: Any, processor: object | None, request: DraftRequest) -> Start:
    if processor is None and not model.name_or_path:
        raise WrongArgument("a transformers model needs its `processor=`")
    if processor is not None and not hasattr(
        getattr(processor, "image_processor", processor), "size"
    ):
        raise WrongArgument(f"`processor` is an image processor, not a {type(processor).__name__}")
    kinds = require("transformers").MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
    key = "model.prompts" if type(model.config) in kinds else "model.classes"
    if key == "model.prompts" and not request.classes:
        raise WrongArgument(
            'this model finds what prompts ask for: add `classes=["a cat", "a dog"]`'
        )
    values = {"model.transformers": model.name_or_path or ".", key: names_in(request)}
    source = Source(NAME, _frame(replace(request, largest=None)), Path.cwd())
    live = model if processor is None else WithProcessor(model, processor)
    return Start(source, live, as_overrides(values))


def of_a_path(request: DraftRequest) -> Start:
    """A spec, or whatever `detc init` takes."""
    if request.source.lower().endswith(".det"):
        return Start(request.source, overrides=as_overrides({"model.classes": names_in(request)}))
    text = drafting.draft(request, drafting.Checks(), compiles=False).text
    # The draft may name a file of classes that only `export` has written.
    names = None if "prompts = " in text else names_in(request)
    source = Source(NAME, text, request.output.parent)
    return Start(source, overrides=as_overrides({"model.classes": names}))
