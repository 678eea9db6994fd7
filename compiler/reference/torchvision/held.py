"""A detector within the user's outermost module, and how that is called on a picture."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from detc.compiler.common.copying import private_copy

# As torchvision's own `forward` is called, then as wrappers for tracing are.
_CALLS: tuple[Callable[[Tensor], tuple[Any, ...]], ...] = (
    lambda picture: ([picture],),
    lambda picture: ([picture], None),
    lambda picture: (picture[None],),
    lambda picture: (picture[None], None),
    lambda picture: (picture,),
)


class CannotCall(Exception):
    """Its cause is what the first way of calling raised."""


@dataclass(frozen=True)
class Held:
    outer: nn.Module
    """Private to the compiler: never the user's own object."""
    path: str = ""

    @property
    def detector(self) -> Any:
        return self.outer.get_submodule(self.path)

    @property
    def caller(self) -> nn.Module:
        """The outermost module that has a `forward`. Those around it only hold it."""
        names = self.path.split(".")
        around = (self.outer.get_submodule(".".join(names[:n])) for n in range(len(names)))
        return next(filter(_has_forward, around), self.detector)

    def copy(self) -> "Held":
        return Held(private_copy(self.outer), self.path)

    def __call__(self, picture: Tensor) -> object:
        errors = []
        for arguments in _CALLS:
            try:
                with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                    return self.caller(*arguments(picture.clone()))
            except Exception as error:
                errors.append(error)
        raise CannotCall from errors[0]


class OwnAndStock(Protocol):
    """The user's detector, and a twin with its layers but only torchvision's code."""

    @property
    def own(self) -> Held: ...

    @property
    def stock(self) -> Any: ...

    @property
    def changes(self) -> Sequence[object]:
        """Empty if the two are one."""

    def unpatched(self) -> AbstractContextManager[None]: ...


def _has_forward(module: nn.Module) -> bool:
    forward = getattr(module.forward, "__func__", module.forward)
    is_lightnings = getattr(forward, "__qualname__", "") == "LightningModule.forward"
    return forward is not nn.Module.forward and not is_lightnings
