"""Builds the model that a spec names, and applies the rest of its `model` block."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import models
from torchvision.models.detection.anchor_utils import AnchorGenerator

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.pytorch.checkpoint import (
    Checkpoint,
    Tensors,
)
from detc.compiler.frontends.pytorch.factory import run_factory
from detc.compiler.frontends.pytorch.sources import read_weights
from detc.compiler.frontends.pytorch.weights import set_norm_eps
from detc.compiler.frontends.torchvision.families import family_of
from detc.compiler.frontends.torchvision.loading import builders, identify
from detc.compiler.frontends.torchvision.loading.state import (
    Ambiguous,
    find_state,
    is_under,
    load_around,
    load_state,
)
from detc.compiler.frontends.torchvision.loading.unwrap import unwrap
from detc.compiler.reference.torchvision.held import Held
from detc.compiler.spec import resources
from detc.compiler.spec.resources import HubFile, NamedWeights, RandomWeights
from detc.compiler.spec.rules import lacks
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic, suggest
from detc.runtime.errors import DetcError, first_line
from detc.runtime.system.progress import announce

_WEIGHTS = "model.weights"


@dataclass(frozen=True)
class LoadedDetector:
    held: Held
    class_names: list[str] | None = None
    warnings: list[Diagnostic] = field(default_factory=list)


def load_model(spec: Spec, live: object | None = None) -> LoadedDetector:
    announce("Loading the model")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        loaded = _from_spec(spec) if live is None else _unwrapped(spec, live, "model")
        _set_anchors(spec, loaded.held.detector, refit=live is None and _is_random_builder(spec))
    set_norm_eps(spec, loaded.held.detector)
    return loaded


def _is_random_builder(spec: Spec) -> bool:
    return bool(spec.settings.model.architecture) and resources.weights(spec) == RandomWeights()


def _from_spec(spec: Spec) -> LoadedDetector:
    weights = resources.weights(spec)
    if isinstance(weights, NamedWeights):
        return _published(spec, weights.name)
    if isinstance(weights, Path | HubFile):
        return _from_checkpoint(spec, read_weights(spec, weights))
    if factory := resources.factory(spec):
        return _unwrapped(spec, run_factory(spec, factory), "model.factory")
    model = builders.untrained(_architecture(spec), resources.class_count(spec))
    builders.with_channels(model, spec.settings.input.channels)
    return LoadedDetector(Held(model.eval()))


def _architecture(spec: Spec) -> str:
    assert spec.settings.model.architecture, "the rules require one where nothing else builds it"
    return spec.settings.model.architecture


def _unwrapped(spec: Spec, loaded: object, key: str) -> LoadedDetector:
    held, warnings = unwrap(spec, loaded, spec.at(key))
    return LoadedDetector(held, warnings=warnings)


def _published(spec: Spec, name: str) -> LoadedDetector:
    architecture = _architecture(spec)
    known = models.get_model_weights(architecture).__members__
    if name not in known:
        raise spec.at(_WEIGHTS).error(
            f"{architecture} has no weights `{name}`", suggest(name, known)
        )
    announce(f"Loading torchvision's {name} weights, which are downloaded once")
    try:
        model = models.get_model(architecture, weights=known[name], progress=False)
    except Exception as error:
        cached = Path(torch.hub.get_dir(), "checkpoints", known[name].url.rpartition("/")[2])
        hint = f"put a whole copy of {known[name].url} at {cached}"
        raise spec.at(_WEIGHTS).error(f"cannot get `{name}`: {first_line(error)}", hint) from error
    return LoadedDetector(Held(model.eval()), list(known[name].meta["categories"]))


def _from_checkpoint(spec: Spec, checkpoint: Checkpoint) -> LoadedDetector:
    architecture, factory = spec.settings.model.architecture, resources.factory(spec)
    if not architecture and not factory:
        if checkpoint.module is None:
            hint = "give `model` an `architecture` or a `factory`"
            raise spec.at(_WEIGHTS).error("the file holds weights, not a whole model", hint)
        return _unwrapped(spec, checkpoint.module, _WEIGHTS)
    state, key, warnings = _state(spec, checkpoint)
    if factory:
        held, _ = unwrap(spec, run_factory(spec, factory), spec.at("model.factory"))
        load_around(held, checkpoint.tensors, key)
    else:
        held = Held(builders.shaped_like(_architecture(spec), state).eval())
    if misfit := load_state(held.detector, state):
        message = f"the weights do not fit {architecture or 'the factory model'}: {misfit}"
        raise spec.at(_WEIGHTS).error(message, _likely(state, architecture))
    frozen = architecture in identify.ZERO_EPS and identify.has_frozen_norms(state)
    if frozen and spec.settings.model.norm_eps is None:
        message = "these weights were fine-tuned with frozen BatchNorm, whose eps is not saved"
        hint = "add `norm_eps = 0` if training began from COCO_V1, or else `norm_eps = 1e-5`"
        warnings.append(spec.at(_WEIGHTS).warning(message, hint))
    return LoadedDetector(held, warnings=warnings)


def _state(spec: Spec, checkpoint: Checkpoint) -> tuple[Tensors, str, list[Diagnostic]]:
    """Also the key that it lies under."""
    key, path = spec.settings.model.weights_key, spec.settings.model.detector
    if key is None and path and is_under(checkpoint.tensors, path):
        key = path
    try:
        state, (chosen, *others) = find_state(checkpoint.tensors, key)
    except Ambiguous as error:
        hint = "set `weights_key` to " + " or ".join(f'"{found}"' for found in error.keys)
        raise spec.at(_WEIGHTS).error(str(error), hint) from None
    except DetcError as error:
        raise spec.at(_WEIGHTS).error(str(error)) from None
    if key is not None or not others:
        return state, chosen, []
    message = f'the file also holds averaged weights, and detc took those under "{chosen}"'
    hint = f'`weights_key = "{others[0]}"` takes them'
    return state, chosen, [spec.at(_WEIGHTS).warning(message, hint)]


def _likely(state: Tensors, tried: str | None) -> str:
    likely = identify.architecture(state)
    if likely and likely != tried:
        return f"they look like those of `{likely}`"
    if tried:
        return "this is no stock model: build it in a `factory`"
    return "the factory must build the model as it was trained"


def _set_anchors(spec: Spec, model: nn.Module, *, refit: bool) -> None:
    """`refit`: the head is untrained, so it follows the anchors."""
    if not spec.uses("model.anchors"):
        return
    path = family_of(model).anchor_generator
    old = model.get_submodule(path)
    if not isinstance(old, AnchorGenerator):
        raise SpecError(lacks(spec, "model.anchors", type(model).__name__))
    sizes = spec.settings.model.anchors.sizes or old.sizes
    ratios: Any = spec.settings.model.anchors.ratios or old.aspect_ratios[0]
    ratios = ratios if isinstance(ratios[0], list) else [ratios] * len(sizes)
    if len(ratios) != len(sizes):
        message = f"there are ratios for {len(ratios)} levels, and sizes for {len(sizes)}"
        raise spec.at("model.anchors.ratios").error(message, "give one list, or one for each level")
    new = AnchorGenerator(sizes, ratios)
    model.set_submodule(path, new)
    if refit:
        counts = (generator.num_anchors_per_location()[0] for generator in (old, new))
        builders.with_anchors_per_cell(model, *counts)
