"""A pickle module for `torch.load` that rebuilds tensors and runs nothing that the file names.

torch's `weights_only` stops at the first object it does not know, and training checkpoints are
full of them. Here such an object becomes an inert placeholder: its class is never imported.
"""

import collections
import pickle
from collections.abc import Callable
from typing import IO, Any, ClassVar

import torch


class Placeholder:
    """Takes whatever a pickle does to an object, and only keeps its contents."""

    origin: ClassVar[str]
    contents: dict[Any, Any]

    def __new__(cls, *args: object, **kwargs: object) -> "Placeholder":
        self = super().__new__(cls)
        self.contents = {}
        return self

    def __call__(self, *args: object, **kwargs: object) -> "Placeholder":
        return self

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.contents.update(state)

    def __setitem__(self, key: object, value: object) -> None:
        self.contents[key] = value

    def append(self, item: object) -> None:
        pass

    extend = add = append


def _first(tensor: object, *_: object) -> object:
    return tensor


def _plain_tensor(rebuild: Callable[..., object], _: object, args: Any, state: object) -> object:
    return rebuild(*args)


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": collections.OrderedDict,
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    "torch._tensor._rebuild_from_type_v2": _plain_tensor,
}


class Unpickler(pickle.Unpickler):
    """torch wraps this class, and resolves the storage types itself."""

    def find_class(self, module: str, name: str) -> Any:
        origin = f"{module}.{name}"
        if function := _FUNCTIONS.get(origin):
            # A pickle can set attributes on what it is given, so it gets a throwaway.
            return lambda *args: function(*args)
        return type("Placeholder", (Placeholder,), {"origin": origin})


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
