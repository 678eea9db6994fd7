"""Loads a model and its image processor. No code from the hub or the folder runs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.interface import WithProcessor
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
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_OPTIONS = {
    "dtype": torch.float32,
    "use_kernels": False,
    "output_loading_info": True,
}
_MERGE_IT = (
    "merge it into its base with `PeftModel.from_pretrained(base, folder).merge_and_unload()`, and "
    "call `save_pretrained` on the result and on the image processor"
)
SEGMENTER = "RfDetrForInstanceSegmentation"


class NeedsPrompts(SpecError):
    """The model finds what text asks for, and the spec has none."""


@dataclass(frozen=True)
class Pretrained:
    model: Any
    processor: Any
    """For pictures."""
    whole_processor: Any = None
    """For a model that takes prompts: the one that also holds its tokenizer."""


def load(spec: Spec, live: object | None) -> Pretrained:
    """A live model stands in for the weights. Unless it brings its processor, the spec names it."""
    # For a model with only .bin weights, it would send the name to a bot that converts those.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    announce("Loading the model")
    library, place = require("transformers"), spec.at(KEY)
    processor: Any = live.processor if isinstance(live, WithProcessor) else None
    live = live.model if isinstance(live, WithProcessor) else live
    if live is not None:
        model: Any = on_the_cpu(chosen_module(spec, live, place), place)
        _require_prompts_to_fit(spec, library, model.config)
    else:
        with _loading(spec, KEY, "config.json") as (name, options), _silently(library):
            model = _model(spec, library, name, options)
    has_prompts = spec.settings.model.prompts is not None
    if processor is None:
        key = _PROCESSOR if spec.settings.model.processor else KEY
        auto = library.AutoProcessor if has_prompts else library.AutoImageProcessor
        with _loading(spec, key, *_PROCESSOR_FILES) as (name, options), _silently(library):
            processor = auto.from_pretrained(name, **options)
    if has_prompts and not hasattr(processor, "tokenizer"):
        hint = "give the whole processor, as `AutoProcessor` loads it"
        raise place.error("its processor has no tokenizer for the prompts", hint)
    for_pictures = getattr(processor, "image_processor", processor)
    return Pretrained(model, for_pictures, processor if has_prompts else None)


def _require_prompts_to_fit(spec: Spec, library: Any, config: Any) -> None:
    takes_prompts = type(config) in library.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
    if takes_prompts and spec.settings.model.prompts is None:
        hint = 'add `prompts = ["a cat", "a dog"]` to `model`'
        raise NeedsPrompts(spec.at(KEY).problem("this model finds what prompts ask for", hint))
    if not takes_prompts and spec.settings.model.prompts is not None:
        hint = "remove this. `classes` names its classes"
        raise spec.at("model.prompts").error("this model takes no text", hint)


def _kind_of_model(spec: Spec, library: Any, config: Any) -> Any:
    if spec.settings.model.prompts:
        return library.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING[type(config)]
    if SEGMENTER in (config.architectures or ()) and not spec.settings.postprocess.masks.off:
        return getattr(library, SEGMENTER)
    if type(config) not in library.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        message = f"transformers has no detector of the type `{config.model_type}`"
        raise spec.at(KEY).error(message, "give a model that finds objects")
    return library.MODEL_FOR_OBJECT_DETECTION_MAPPING[type(config)]


def _model(spec: Spec, library: Any, name: str, options: dict[str, Any]) -> Any:
    config, place = library.AutoConfig.from_pretrained(name, **options), spec.at(KEY)
    _require_prompts_to_fit(spec, library, config)
    source, kind = resources.weights(spec), _kind_of_model(spec, library, config)
    # Eager attention exports to plainer ops, but misreads Grounding DINO's mask of its text.
    is_eager = config.model_type != "grounding-dino"
    settings = _OPTIONS | ({"attn_implementation": "eager"} if is_eager else {})
    if isinstance(source, Path | resources.HubFile):
        place, name = spec.at("model.weights"), spec.settings.model.weights or name
        state = checkpoints.state_in(spec, read_weights(spec, source).tensors)
        checkpoints.fit_the_classes(config, state)
        # Unlike `load_state_dict`, this knows the names that earlier releases gave the tensors.
        model, report = kind.from_pretrained(None, config=config, state_dict=state, **settings)
        if extra := sorted(key for key in report["unexpected_keys"] if key.endswith(".weight")):
            raise place.error(f"the model has no place for `{extra[0]}`", "is this its config?")
    else:
        model, report = kind.from_pretrained(name, **settings, **options)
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
def _loading(spec: Spec, key: str, *files: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Gives what `from_pretrained` takes for the source at `key`, which has one of the `files`."""
    name, options = _source(spec, key, files)
    try:
        yield name, options
    except DetcError:
        raise
    except Exception as error:
        hint = "give a model's name on the hub, or a folder from `save_pretrained`"
        raise spec.at(key).error(f"cannot load {name}: {why_not(error)}", hint) from error


def _source(spec: Spec, key: str, files: Sequence[str]) -> tuple[str, dict[str, Any]]:
    written, place = getattr(spec.settings.model, leaf(key)), spec.at(key)
    options = {"trust_remote_code": False}
    if (folder := spec.path(key, written)).is_dir():
        file = next((each for each in files if (folder / each).exists()), files[0])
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
