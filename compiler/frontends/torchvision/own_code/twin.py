"""The user's detector beside a twin that has its layers and settings, but only torchvision's code.

The twin is what detc compiles. The two must give the same detections.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops.poolers import LevelMapper

from detc.compiler.common.copying import private_copy
from detc.compiler.frontends.building.geometry import input_format
from detc.compiler.frontends.torchvision.families import family_of
from detc.compiler.frontends.torchvision.families.family import TRANSFORM
from detc.compiler.frontends.torchvision.own_code.changes import Change, find_changes, overridden
from detc.compiler.frontends.torchvision.own_code.patches import Slot, find_patches, unpatched
from detc.compiler.reference.torchvision.held import Held
from detc.compiler.reference.torchvision.settings import unresized
from detc.compiler.spec.spec import Spec

_STEPS: dict[str, Callable[[Any, Tensor], Tensor]] = {
    "normalize": lambda transform, picture: transform.normalize(picture),
    "resize": lambda transform, picture: transform.resize(picture, None)[0],
}
UNNORMALIZED = (0.0,)
"""The `image_mean` of a twin whose transform does not normalise."""


@dataclass(frozen=True)
class Twins:
    own: Held
    stock: Any
    """The very same detector, if there are no changes."""
    changes: list[Change]
    patches: list[Slot]

    def unpatched(self) -> AbstractContextManager[None]:
        return unpatched(self.patches)


def make_twins(spec: Spec, held: Held) -> Twins:
    parts = family_of(held.detector).stock_parts
    patches = find_patches(dict.fromkeys([*(part.kind for part in parts), LevelMapper]))
    if not (changes := find_changes(held, patches)):
        return Twins(held, held.detector, [], [])
    twin: Any = private_copy(held.detector)
    _switch_off_like(spec, twin)
    for stock in parts:
        if isinstance(part := stock.of(twin), stock.kind):
            _undo_changes(part, stock.kind)
        elif part is not None:
            message = f"`{stock.path}` is a {type(part).__name__}, not a {stock.kind.__name__}"
            raise spec.at("model").error(message, "detc reads its settings from that class alone")
    return Twins(held, twin, changes, patches)


def _undo_changes(part: Any, kind: type) -> None:
    names = [name for name in overridden(part, kind) if vars(part).get(name) is not unresized]
    for name in names:
        vars(part).pop(name, None)
    if names:
        stock = {name: _deferring(kind, name) for name in names}
        part.__class__ = type(type(part).__name__, (type(part),), stock)
    if isinstance(part, nn.Module):
        part._forward_hooks.clear()
        part._forward_pre_hooks.clear()


def _deferring(kind: type, name: str) -> Callable[..., object]:
    """Looks the method up at each call, since it may be a patched one just now."""
    return lambda *arguments, **keywords: getattr(kind, name)(*arguments, **keywords)


def _switch_off_like(spec: Spec, twin: Any) -> None:
    """What a transform's own code skips becomes a setting. A trial will show if that was all."""
    transform = twin.transform
    if isinstance(transform, TRANSFORM.kind):
        frame, replaced = input_format(spec), overridden(transform, TRANSFORM.kind)
        picture = torch.linspace(0, 1, frame.width).expand(frame.channels, frame.height, -1)
        skipped = {name for name in _STEPS if name in replaced and _skips(transform, name, picture)}
    else:
        twin.transform = GeneralizedRCNNTransform(800, 1333, [], [], size_divisible=1).eval()
        skipped = set(_STEPS)
    if "normalize" in skipped:
        twin.transform.image_mean, twin.transform.image_std = UNNORMALIZED, (1.0,)
    if "resize" in skipped:
        twin.transform.resize = unresized


def _skips(transform: Any, step: str, picture: Tensor) -> bool:
    try:
        return torch.equal(_STEPS[step](transform, picture.clone()), picture)
    except Exception:  # the trial reports it
        return False
