"""A resolved spec as a compiled model stores it."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import PurePosixPath

from detc.compiler.spec.schema import Family, Settings, Verify


def portable(settings: Settings, class_names: Sequence[str]) -> Settings:
    """With nothing that depends on where its files were."""
    names = list(class_names)
    numbered = names == [str(label) for label in range(len(names))]
    model = settings.model.model_copy(
        update={
            "classes": len(names) if numbered else names,
            "arguments": None,
            "weights": _name(settings.model.weights),
            "factory": _name(settings.model.factory),
            "onnx": _name(settings.model.onnx),
            "processor": _name(settings.model.processor),
            "transformers": _name(settings.model.transformers),
        }
    )
    export = settings.export.model_copy(update={"calibration": _name(settings.export.calibration)})
    blocks = {"model": model, "export": export, "verify": Verify(), "family": Family()}
    if function := settings.head.function:
        blocks["head"] = settings.head.model_copy(update={"function": _name(function)})
    if stages := settings.postprocess.each:
        each = {name: _name(path) for name, path in stages.items()}
        blocks["postprocess"] = settings.postprocess.model_copy(update={"each": each})
    return settings.model_copy(update=blocks)


def portable_stage(settings: Settings) -> Settings:
    """Its class names and its alphabet are stored beside it."""
    files = {name: _name(getattr(settings.model, name)) for name in ("weights", "factory", "onnx")}
    model = settings.model.model_copy(update=files | {"arguments": None, "classes": None})
    read = settings.read
    if read.text.alphabet:
        read = read.model_copy(update={"text": read.text.model_copy(update={"alphabet": None})})
    return Settings(model=model, preprocess=settings.preprocess, region=settings.region, read=read)


def digest_of_arguments(settings: Settings) -> dict[str, str]:
    """As a trait. A factory's arguments may hold tokens and paths."""
    if settings.model.factory is None:
        return {}
    text = json.dumps(settings.model.arguments or {}, sort_keys=True)
    return {"`arguments`": hashlib.sha256(text.encode()).hexdigest()}


def _name(path: str | None) -> str | None:
    if path is None or path.startswith("hf://"):
        return path
    return PurePosixPath(path.replace("\\", "/")).name or "."
