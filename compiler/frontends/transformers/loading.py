"""Loads a model and its image processor. No code from the hub or the folder runs."""

import os
from dataclasses import dataclass
from typing import Any

import torch

from detc.compiler.frontends.pytorch.modules import chosen_module, on_the_cpu
from detc.compiler.frontends.pytorch.sources import why_not
from detc.compiler.frontends.shared.defaults import filled
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.libraries import require
from detc.runtime.progress import announce

KEY = "model.transformers"
_FILES = ("config.json", "preprocessor_config.json")


@dataclass(frozen=True)
class Loaded:
    model: Any
    processor: Any


def load(spec: Spec, live: object | None) -> Loaded:
    """A live model stands in for the weights. The processor still comes from the spec's source."""
    # Its checks of shapes are ops that torch cannot export.
    os.environ.setdefault("TRANSFORMERS_DISABLE_TORCH_CHECK", "1")
    announce("Loading the model")
    library, place = require("transformers"), spec.at(KEY)
    name, options = _source(spec)
    try:
        processor = library.AutoImageProcessor.from_pretrained(name, **options)
        if live is not None:
            return Loaded(on_the_cpu(chosen_module(spec, live, place), place), processor)
        model, report = _model(library, name, options)
    except DetcError:
        raise
    except Exception as error:
        hint = "give a model's name on the hub, or a folder from `save_pretrained`"
        raise place.error(f"cannot load {name}: {why_not(error)}", hint) from error
    if missing := sorted(report["missing_keys"]):
        message = f"{name} has no weights for `{missing[0]}`, which would be left random"
        raise place.error(message, "give a detector that was trained and saved whole")
    return Loaded(model.eval(), processor)


def _model(library: Any, name: str, options: dict[str, Any]) -> Any:
    logging = library.utils.logging
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return library.AutoModelForObjectDetection.from_pretrained(
            name,
            dtype=torch.float32,
            attn_implementation="eager",
            use_kernels=False,
            output_loading_info=True,
            **options,
        )
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


def _source(spec: Spec) -> tuple[str, dict[str, Any]]:
    written, options = filled(spec.settings.model.transformers), {"trust_remote_code": False}
    if (folder := spec.path(KEY, written)).is_dir():
        for file in _FILES:
            if not (folder / file).exists():
                hint = "call `save_pretrained` on both the model and its image processor"
                raise spec.at(KEY).error(f"{folder} has no {file}", hint)
        return str(folder), options
    name, _, revision = written.partition("@")
    if name.count("/") != 1 or name.startswith((".", "/", "~")):
        raise spec.at(KEY).error(f"there is no folder {folder}", "paths are relative to this file")
    return name, options | {"revision": revision or None}
