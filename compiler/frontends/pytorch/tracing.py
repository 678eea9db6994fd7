"""A digest of what a module's Python computes, from the torch calls that one run of it makes.

Source text would not do: it changes with a comment, and not with a helper in another file.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils.weak import WeakIdKeyDictionary

from detc.compiler.frontends.pytorch.weights import bare

_LIBRARIES = ("torch", "torchvision", "transformers", "timm")
_PLAIN = (bool, int, float, str, type(None), type(...), torch.dtype)
_MOST_LISTED = 64


def has_code_of_its_own(module: nn.Module) -> bool:
    """A library's layers are known by their weights, their settings and its version."""
    return any(type(m).__module__.partition(".")[0] not in _LIBRARIES for m in module.modules())


class Recorder(TorchFunctionMode):
    """It records each call that depends on the picture or on a weight.

    Any other tensor counts by its value, so it is the same whether the module has cached it or not.
    """

    def __init__(self, module: nn.Module, picture: Tensor, *, has_values: bool = True) -> None:
        """Without `has_values` the run is on fake tensors, and constants count by their shapes."""
        super().__init__()
        self._digest, self._calls, self._has_values = hashlib.sha256(), 0, has_values
        self._names: Any = WeakIdKeyDictionary()
        self._names[picture] = "picture"
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            self._names[tensor] = bare(name)

    def digest(self, outputs: object) -> str:
        self._digest.update(self._text(outputs).encode())
        return self._digest.hexdigest()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, given = func(*args, **(kwargs or {})), (args, kwargs or {})
        made = _tensors_in(args[0] if func is Tensor.__setitem__ else result)
        if made and any(tensor in self._names for tensor in _tensors_in(given)):
            name = resolve_name(func) or getattr(func, "__name__", "")
            self._digest.update(f"{name}{self._text(given)}".encode())
            self._calls += 1
            for place, tensor in enumerate(made):
                self._names[tensor] = f"{self._calls}.{place}"
        return result

    def _text(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return str(self._names.get(value) or self._constant(value))
        if isinstance(value, Mapping):
            return self._text(list(value.items()))
        if isinstance(value, slice):
            return self._text([value.start, value.stop, value.step])
        if isinstance(value, list | tuple):
            return f"[{','.join(map(self._text, value))}]"
        return str(value) if isinstance(value, _PLAIN) else type(value).__name__

    def _constant(self, tensor: Tensor) -> str:
        """To few digits, since the last ones of a computed table vary with the CPU."""
        if not self._has_values or tensor.is_complex():
            return str(list(tensor.shape))
        numbers = tensor.double().flatten()
        if len(numbers) > _MOST_LISTED:
            return f"{list(tensor.shape)}{numbers.abs().mean():.4g}"
        return f"{list(tensor.shape)}{[f'{number:.6g}' for number in numbers.tolist()]}"


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    items = value.values() if isinstance(value, Mapping) else value
    is_a_collection = isinstance(value, list | tuple | Mapping)
    return [tensor for item in items for tensor in _tensors_in(item)] if is_a_collection else []
