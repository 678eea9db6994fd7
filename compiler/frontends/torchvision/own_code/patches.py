"""Functions of torchvision that were replaced for the whole process, and their originals.

The user's code may have run before detc was imported, so an original comes from its source file.
"""

import ast
import copy
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torchvision

# Their functions do the work that steps stand in for.
_MODULES = (
    *("ops.boxes", "ops.poolers", "ops.roi_align"),
    *(f"models.detection.{name}" for name in ("_utils", "roi_heads", "rpn", "transform")),
)
_LIBRARIES = [Path(inspect.getfile(library)).parent for library in (torch, torchvision)]
# What these leave on an object is read from it.
_NOT_BEHAVIOUR = ("__init__", "__repr__", "_load_from_state_dict")


@dataclass(frozen=True)
class Slot:
    """A name in a module or a class, and the definition that belongs there."""

    owner: Any
    home: ModuleType
    definition: ast.FunctionDef

    def __str__(self) -> str:
        return f"{self.owner.__name__}.{self.name}"

    @property
    def name(self) -> str:
        return self.definition.name

    def original(self) -> Any:
        """Without its decorators, which in these modules speak only to TorchScript."""
        plain = copy.copy(self.definition)
        plain.decorator_list = []
        code = compile(ast.Module([plain], []), inspect.getfile(self.home), "exec")
        defined: dict[str, Any] = {}
        exec(code, vars(self.home), defined)
        return defined[self.name]


def find_patches(kinds: Iterable[type]) -> list[Slot]:
    slots = [*_function_slots(), *(slot for kind in kinds for slot in method_slots(kind))]
    return [slot for slot in slots if not _is_stock(vars(slot.owner).get(slot.name), slot.name)]


@contextmanager
def unpatched(patches: Iterable[Slot]) -> Iterator[None]:
    with ExitStack() as stack:
        for slot in patches:
            stack.callback(setattr, slot.owner, slot.name, getattr(slot.owner, slot.name))
            setattr(slot.owner, slot.name, slot.original())
        yield


def method_slots(kind: type) -> list[Slot]:
    home = sys.modules[kind.__module__]
    (node,) = (n for n in _source(home) if isinstance(n, ast.ClassDef) and n.name == kind.__name__)
    methods = (method for method in node.body if isinstance(method, ast.FunctionDef))
    return [Slot(kind, home, method) for method in methods if method.name not in _NOT_BEHAVIOUR]


@cache
def _function_slots() -> list[Slot]:
    """Also where one of the modules has imported another's function under its own name."""
    modules = [import_module(f"torchvision.{name}") for name in _MODULES]
    defined = [
        Slot(module, module, node)
        for module in modules
        for node in _source(module)
        if isinstance(node, ast.FunctionDef)
    ]
    imported = [
        Slot(module, slot.home, slot.definition)
        for module in modules
        for slot in defined
        if slot.name in _imported_names(module)
    ]
    return defined + imported


@cache
def _imported_names(module: ModuleType) -> set[str]:
    imports = (node for node in _source(module) if isinstance(node, ast.ImportFrom))
    return {alias.name for node in imports for alias in node.names if not alias.asname}


@cache
def _source(module: ModuleType) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(module)).body


def _is_stock(function: object, name: str) -> bool:
    """A patch may have copied the original's name and module, but not where its code is."""
    if not inspect.isfunction(function):
        return False
    file = Path(function.__code__.co_filename)
    if not any(file.is_relative_to(library) for library in _LIBRARIES):
        return False
    inner = getattr(function, "__wrapped__", None)
    return function.__code__.co_name == name if inner is None else _is_stock(inner, name)
