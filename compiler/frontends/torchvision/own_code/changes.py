"""Each place where a user's code runs instead of torchvision's, among what steps stand in for."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from torch import nn

from detc.compiler.frontends.torchvision.families import family_of
from detc.compiler.frontends.torchvision.families.family import TRANSFORM, StockPart
from detc.compiler.frontends.torchvision.own_code.patches import Slot, method_slots
from detc.compiler.reference.torchvision.held import Held


class Stage(Enum):
    WRAPPER = auto()
    PICTURES = auto()
    DETECTIONS = auto()


@dataclass(frozen=True)
class Change:
    stage: Stage
    description: str


def find_changes(held: Held, patches: list[Slot]) -> list[Change]:
    found = []
    if held.caller is not held.detector:
        wrapping = f"{type(held.caller).__name__}.forward wraps the detector"
        found.append(Change(Stage.WRAPPER, wrapping))
    for stock in family_of(held.detector).stock_parts:
        stage = Stage.PICTURES if stock == TRANSFORM else Stage.DETECTIONS
        found += [Change(stage, text) for text in _in_part(stock, stock.of(held.detector))]
    for slot in patches:
        stage = (
            Stage.PICTURES if slot.home.__name__ == TRANSFORM.kind.__module__ else Stage.DETECTIONS
        )
        found.append(Change(stage, f"`{slot}` is patched in this process"))
    return list(dict.fromkeys(found))


def overridden(part: Any, kind: type) -> list[str]:
    """On the object or in its class. A patch of `kind` itself is neither."""
    names = [slot.name for slot in method_slots(kind)]
    if issubclass(kind, nn.Module):
        names.append("__call__")
    its_class = type(part)
    return [n for n in names if n in vars(part) or getattr(its_class, n) is not getattr(kind, n)]


def _in_part(stock: StockPart, part: Any) -> Iterator[str]:
    name, kind = type(part).__name__, stock.kind.__name__
    if part is None:
        return
    if not isinstance(part, stock.kind):
        yield f"`{stock.path}` is a {name}, not a {kind}"
        return
    for method in overridden(part, stock.kind):
        owner = f"`{stock.path}`" if stock.path and method in vars(part) else name
        yield f"{owner} overrides `{kind}.{method}`"
    if isinstance(part, nn.Module) and (part._forward_hooks or part._forward_pre_hooks):
        yield f"{name} has a hook on `forward`"
