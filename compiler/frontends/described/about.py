"""What an ONNX file's metadata says, as Ultralytics and its imitators write it."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from detc.compiler.spec.values import Side

_MOST_SHOWN = 3


class UltralyticsExport(BaseModel, frozen=True):
    """What Ultralytics records. Older releases leave some of it out."""

    task: str
    imgsz: tuple[Side, Side] | None = None
    kpt_shape: tuple[PositiveInt, PositiveInt] | None = None
    stride: Annotated[int, Field(ge=1, le=256)] | None = None


def export_of(about: Mapping[str, str]) -> UltralyticsExport | None:
    """None where another tool has used the same keys for other things."""
    try:
        return UltralyticsExport.model_validate(
            {key: _literal(text) for key, text in about.items()}
        )
    except ValidationError:
        return None


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def class_names(about: Mapping[str, str]) -> list[str] | None:
    """By their labels, in whatever order the file lists them. None unless each has a name.

    Files from Paddle have them one a line, under `character`.
    """
    names = (
        _literal(about["names"]) if "names" in about else about.get("character", "").splitlines()
    )
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        return None
    by_label = {str(label): str(name) for label, name in names.items()}
    ordered = [by_label.get(str(label), "") for label in range(len(by_label))]
    readable = [" ".join(name.encode(errors="replace").decode().split()) for name in ordered]
    return readable if readable and all(readable) else None


def is_ultralytics(about: Mapping[str, str]) -> bool:
    return "task" in about and "imgsz" in about


def misplaced_names(ours: Sequence[str], theirs: Sequence[str]) -> str | None:
    """A spec may rename a class, but a name that both have must be at one label."""
    moved = list(_moved([name.casefold() for name in ours], theirs))
    if not moved:
        return None
    more = f", and {len(moved) - _MOST_SHOWN} more" if len(moved) > _MOST_SHOWN else ""
    return "; ".join(moved[:_MOST_SHOWN]) + more


def _moved(ours: list[str], theirs: Sequence[str]) -> Iterator[str]:
    labels = {name: label for label, name in enumerate(ours)}
    for label, name in enumerate(theirs):
        folded = name.casefold()
        if folded in labels and ours[label : label + 1] != [folded] and not name.isdigit():
            yield f"`{name}` is label {label} in the file, and {labels[folded]} in `classes`"
