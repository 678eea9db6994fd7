"""A torch module as a `Source`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from detc.compiler.frontends.interface import CODE_TRAIT
from detc.compiler.frontends.pytorch import weights
from detc.compiler.frontends.pytorch.checkpoint import Tensors
from detc.compiler.frontends.pytorch.factory import run_factory
from detc.compiler.frontends.pytorch.modules import chosen_module, on_the_cpu
from detc.compiler.frontends.pytorch.networks import network
from detc.compiler.frontends.pytorch.sources import read_weights
from detc.compiler.frontends.pytorch.tracing import Recorder
from detc.compiler.program import Network, Size
from detc.compiler.reference.described.module import ModuleNetwork, named_outputs
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec

_WEIGHTS = "model.weights"


@dataclass(frozen=True)
class Module:
    module: nn.Module
    channels: int
    takes_one_picture = takes_bytes = False
    warnings, precision = (), "fp32"

    @property
    def untouched(self) -> ModuleNetwork:
        return ModuleNetwork(self.module)

    @property
    def about(self) -> Mapping[str, str]:
        return {}

    def weights_sha256(self) -> str:
        return weights.weights_hash(self.module)

    def derived_from(self, outputs: Collection[str]) -> set[str]:
        return set()

    def traits(self, canvas: Size) -> dict[str, str]:
        picture = torch.zeros(1, self.channels, *canvas)
        with torch.no_grad(), Recorder(self.module, picture) as recorder:
            outputs = named_outputs(self.module(picture))
        return weights.layer_traits(self.module) | {CODE_TRAIT: recorder.digest(outputs)}

    def network(self, outputs: Sequence[str]) -> Network:
        return network(self.module, partial(_some_outputs, names=outputs), tuple(outputs))


def _some_outputs(module: nn.Module, canvas: Tensor, *, names: Sequence[str]) -> list[Tensor]:
    outputs = named_outputs(module(canvas))
    return [outputs[name] for name in names]


def load_module(spec: Spec, live: object | None) -> Module:
    source, factory = resources.weights(spec), resources.factory(spec)
    checkpoint = None
    if live is None and isinstance(source, Path | resources.HubFile):
        checkpoint = read_weights(spec, source)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if live is None and factory:
            live = run_factory(spec, factory)
        elif checkpoint:
            live, checkpoint = checkpoint.module, None
    place = spec.at("model.factory")
    module = on_the_cpu(chosen_module(spec, live, place), place)
    if checkpoint:
        module.load_state_dict(_state_for(spec, module, checkpoint.tensors))
    weights.set_norm_eps(spec, module)
    weights.require_numbers(spec, module)
    weights.require_float_layers(spec, module)
    return Module(module, spec.settings.input.channels)


def _state_for(spec: Spec, module: nn.Module, tensors: Tensors) -> Tensors:
    """Under the one prefix that has every tensor of the module."""
    saved = {weights.bare(name): tensor for name, tensor in tensors.items()}
    expected, key = module.state_dict(), spec.settings.model.weights_key
    first = weights.bare(next(iter(expected), ""))
    prefixes = [name.removesuffix(first) for name in saved if f".{name}".endswith(f".{first}")]
    prefixes = [p for p in prefixes if key is None or p.startswith(weights.bare(f"{key}."))]

    def misfits(prefix: str) -> list[str]:
        theirs = {name: saved.get(prefix + weights.bare(name)) for name in expected}
        return [
            n for n, tensor in theirs.items() if tensor is None or tensor.shape != expected[n].shape
        ]

    fitting = [prefix for prefix in prefixes if not misfits(prefix)]
    if len(fitting) > 1:
        choices = " or ".join(f'"{prefix.rstrip(".")}"' for prefix in fitting)
        message = "the file holds more than one such network"
        raise spec.at(_WEIGHTS).error(message, f"set `weights_key` to {choices}")
    if not fitting:
        name = misfits(prefixes[0])[0] if prefixes else first
        message = f"the weights do not fit the factory model: the file has no such `{name}`"
        raise spec.at(_WEIGHTS).error(message, "the factory must build the model as it was trained")
    return {name: saved[fitting[0] + weights.bare(name)] for name in expected}
