"""Loads a model and its image processor. No code from the hub or the folder runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from detc.compiler.frontends.pytorch.modules import chosen_module, on_the_cpu
from detc.compiler.frontends.pytorch.sources import read_weights, why_not
from detc.compiler.frontends.shared.processors import KEY
from detc.compiler.frontends.transformers import checkpoints
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf
from detc.runtime.errors import DetcError
from detc.runtime.system.libraries import require
from detc.runtime.system.progress import announce

_PROCESSOR = "model.processor"
_OPTIONS = {
    "dtype": torch.float32,
    "attn_implementation": "eager",
    "use_kernels": False,
    "output_loading_info": True,
}
_MERGE_IT = (
    "merge it into its base with `PeftModel.from_pretrained(base, folder).merge_and_unload()`, and "
    "call `save_pretrained` on the result and on the image processor"
)
_FIX_THE_PROMPTS = (
    "write a `factory` whose module holds your prompts and takes only the picture, and describe "
    "its outputs with a `head`, as docs/detrs.md shows under Text prompts"
)


@dataclass(frozen=True)
class Loaded:
    model: Any
    processor: Any


def load(spec: Spec, live: object | None) -> Loaded:
    """A live model stands in for the weights. The processor still comes from the spec's source."""
    # Its checks of shapes are ops that torch cannot export.
    os.environ.setdefault("TRANSFORMERS_DISABLE_TORCH_CHECK", "1")
    # For a model with only .bin weights, it would send the name to a bot that converts those.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    announce("Loading the model")
    library, place = require("transformers"), spec.at(KEY)
    if live is not None:
        model = on_the_cpu(chosen_module(spec, live, place), place)
    else:
        with _loading(spec, KEY, "config.json") as (name, options), _silently(library):
            model = _model(spec, library, name, options)
    key = _PROCESSOR if spec.settings.model.processor else KEY
    with _loading(spec, key, "preprocessor_config.json") as (name, options):
        return Loaded(model, library.AutoImageProcessor.from_pretrained(name, **options))


def _model(spec: Spec, library: Any, name: str, options: dict[str, Any]) -> Any:
    config, place = library.AutoConfig.from_pretrained(name, **options), spec.at(KEY)
    if type(config) in library.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING:
        raise place.error(f"{name} finds what text prompts ask for", _FIX_THE_PROMPTS)
    source = resources.weights(spec)
    if isinstance(source, Path | resources.HubFile):
        place, name = spec.at("model.weights"), spec.settings.model.weights or name
        state = checkpoints.state_in(spec, read_weights(spec, source).tensors)
        checkpoints.fit_the_classes(config, state)
        kind = library.MODEL_FOR_OBJECT_DETECTION_MAPPING[type(config)]
        # Unlike `load_state_dict`, this knows the names that earlier releases gave the tensors.
        model, report = kind.from_pretrained(None, config=config, state_dict=state, **_OPTIONS)
        if extra := sorted(key for key in report["unexpected_keys"] if key.endswith(".weight")):
            raise place.error(f"the model has no place for `{extra[0]}`", "is this its config?")
    else:
        auto = library.AutoModelForObjectDetection
        model, report = auto.from_pretrained(name, **_OPTIONS, **options)
    if missing := sorted(report["missing_keys"]):
        message = f"{name} has no weights for `{missing[0]}`, which would be left random"
        raise place.error(message, "give a detector that was trained and saved whole")
    return model.eval()


@contextmanager
def _silently(library: Any) -> Iterator[None]:
    logging = library.utils.logging
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


@contextmanager
def _loading(spec: Spec, key: str, file: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Gives what `from_pretrained` takes for the source at `key`, which must hold `file`."""
    name, options = _source(spec, key, file)
    try:
        yield name, options
    except DetcError:
        raise
    except Exception as error:
        hint = "give a model's name on the hub, or a folder from `save_pretrained`"
        raise spec.at(key).error(f"cannot load {name}: {why_not(error)}", hint) from error


def _source(spec: Spec, key: str, file: str) -> tuple[str, dict[str, Any]]:
    written, place = getattr(spec.settings.model, leaf(key)), spec.at(key)
    options = {"trust_remote_code": False}
    if (folder := spec.path(key, written)).is_dir():
        if not (folder / file).exists() and (folder / "adapter_config.json").exists():
            raise place.error(f"{folder} holds only an adapter, such as LoRA's", _MERGE_IT)
        if not (folder / file).exists():
            hint = "call `save_pretrained` on both the model and its image processor"
            if "processor" in file and key == KEY:
                hint += ", or name another folder as its `processor`"
            raise place.error(f"{folder} has no {file}", hint)
        return str(folder), options
    name, _, revision = written.partition("@")
    if name.count("/") != 1 or name.startswith((".", "/", "~")):
        raise place.error(f"there is no folder {folder}", "paths are relative to this file")
    return name, options | {"revision": revision or None}
