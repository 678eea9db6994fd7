"""Reads and writes a model's setting by its dotted path, through attributes and dictionaries."""

from functools import reduce
from typing import Any


def get(model: Any, path: str) -> Any:
    return reduce(_child, path.split("."), model)


def put(model: Any, path: str, value: Any) -> None:
    *parents, name = path.split(".")
    owner = reduce(_child, parents, model)
    if isinstance(owner, dict):
        owner[name] = value
    else:
        setattr(owner, name, value)


def _child(owner: Any, name: str) -> Any:
    return owner[name] if isinstance(owner, dict) else getattr(owner, name)
