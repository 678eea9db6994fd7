"""Finds the torchvision detector in a user's module, and refuses changes that detc cannot lower."""

import copy
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import torch
from torch import nn

from detc.compiler.frontends.torchvision.families import FAMILIES, family_of
from detc.runtime.errors import DetcError


def unwrap(module: object, channels: int) -> nn.Module:
    """A private copy of the detector, on the CPU, in float32 and in evaluation mode."""
    if not isinstance(module, nn.Module):
        raise DetcError(f"a model is a torch module, not a {type(module).__name__}")
    if isinstance(module, torch.jit.ScriptModule):
        raise DetcError("a TorchScript module hides its settings: pass the model before scripting")
    kinds = tuple(family.kind for family in FAMILIES)
    if not any(isinstance(inner, kinds) for inner in module.modules()):
        name = type(module).__name__
        raise DetcError(f"{name} is not a torchvision detector, and does not hold one")
    # Containers that only distribute or compile a module hold state that does not copy.
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(
        module, "_orig_mod"
    ):
        module = next(module.children())
    module = copy.deepcopy(module).cpu().float().eval()
    found = {name: inner for name, inner in module.named_modules() if isinstance(inner, kinds)}
    if len(found) > 1:
        raise DetcError(f"{type(module).__name__} holds several detectors: {', '.join(found)}")
    (detector,) = found.values()
    if changes := list(_changes(detector)):
        raise DetcError(f"{', and '.join(changes)}: detc lowers torchvision's own, not this one")
    if detector is not module and not _only_delegates(module, detector, channels):
        raise DetcError(
            f"{type(module).__name__}.forward does more than call its `{next(iter(found))}`, and "
            "detc would leave that out: pass the detector itself, and put the rest in the spec"
        )
    return detector


def _changes(detector: nn.Module) -> Iterator[str]:
    for stock in family_of(detector).stock_parts:
        path, kind = stock.path, stock.kind
        part = attrgetter(path)(detector) if path else detector
        if part is None:
            continue
        name = type(part).__name__
        if not isinstance(part, kind):
            yield f"`{path}` is a {name}, not a {kind.__name__}"
            continue
        for method in stock.methods:
            if method in vars(part) or getattr(type(part), method) is not getattr(kind, method):
                yield f"{name} overrides `{kind.__name__}.{method}`"
        if isinstance(part, nn.Module) and (part._forward_hooks or part._forward_pre_hooks):
            yield f"{name} has a hook on `forward`"


def _only_delegates(wrapper: nn.Module, detector: nn.Module, channels: int) -> bool:
    """Whether pictures reach the detector, and its results the caller, untouched."""
    if type(wrapper).forward is nn.Module.forward or _is_lightning_default(wrapper):
        return True
    picture = torch.rand(channels, 37, 53, generator=torch.Generator().manual_seed(0))
    result = {
        "boxes": torch.tensor([[0.25, 0.5, 0.75, 1.5], [0, 0, 53, 37], [0, 0, 53, 37]]),
        "scores": torch.tensor([1.0, 0.5, 0.0]),
        "labels": torch.tensor([2, 1, 0]),
    }
    calls: list[Any] = []

    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        calls.append([*arguments, *keywords.values()][0])
        return [copy.deepcopy(result)]

    vars(detector)["forward"] = stand_in
    try:
        with torch.no_grad():
            (returned,) = wrapper([picture.clone()])
        (pictures,) = calls
        torch.testing.assert_close([pictures[0], returned], [picture, result], rtol=0, atol=0)
    except Exception:
        return False
    finally:
        del vars(detector)["forward"]
    return True


def _is_lightning_default(wrapper: nn.Module) -> bool:
    """A LightningModule that defines no `forward` of its own only holds the model."""
    return type(wrapper).forward.__qualname__ == "LightningModule.forward"
