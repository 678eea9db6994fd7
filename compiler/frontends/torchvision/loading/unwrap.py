"""Finds the torchvision detector in a user's module."""

from torch import nn
from torchvision.models import detection

from detc.compiler.common.errors import SpecError
from detc.compiler.common.places import Place
from detc.compiler.frontends.pytorch.modules import chosen_module, on_the_cpu
from detc.compiler.frontends.pytorch.weights import AVERAGED
from detc.compiler.frontends.torchvision.families import FAMILIES
from detc.compiler.reference.torchvision.held import Held
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic

_KINDS = tuple(family.kind for family in FAMILIES)
_NAMES = {name for name, value in vars(detection).items() if isinstance(value, type)}


def unwrap(spec: Spec, loaded: object, place: Place) -> tuple[Held, list[Diagnostic]]:
    module = chosen_module(spec, loaded, place)
    paths = [path for path, inner in module.named_modules() if isinstance(inner, _KINDS)]
    if not paths:
        raise _no_detector(module, place)
    plain = [path for path in paths if not AVERAGED.search(path)] or paths
    if len(plain) > 1:
        message = f"{type(module).__name__} holds several detectors: {', '.join(paths)}"
        raise place.error(message, f"choose one with {_choose(spec, plain[0])}")
    held = Held(on_the_cpu(module, place), plain[0])
    if averaged := [path for path in paths if path not in plain]:
        message = f"the model also holds an averaged copy, and detc took `{held.path}`"
        return held, [place.warning(message, f"{_choose(spec, averaged[0])} takes the copy")]
    return held, []


def _choose(spec: Spec, path: str) -> str:
    whole = ".".join(filter(None, (spec.settings.model.detector, path)))
    return f'`detector = "{whole}"`'


def _no_detector(module: nn.Module, place: Place) -> SpecError:
    hint = "say what its outputs mean in a `head` block"
    for inner in module.modules():
        if (name := type(inner).__name__) in _NAMES:
            message = (
                f"this {name} only shares a name with torchvision's: it is not derived from it"
            )
            return place.error(message, f"build torchvision's own class, or {hint}")
    message = f"{type(module).__name__} is not a torchvision detector, and does not hold one"
    return place.error(message, hint)
