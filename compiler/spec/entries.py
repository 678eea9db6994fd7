"""A spec as a flat table of keys and values: the form in which files and overrides merge."""

from dataclasses import dataclass
from typing import Any

from detc.compiler.spec import vocabulary
from detc.compiler.spec.schema import Section
from detc.compiler.spec.vocabulary import ARGUMENTS, EACH, INPUTS, OFF, leaf, parent
from detc.grammar.source import Span


@dataclass(frozen=True)
class Entry:
    value: Any
    """`None` for a block or a step, whose entry only records where it was written."""
    span: Span


Entries = dict[str, Entry]


def merge(base: Entries, layer: Entries) -> Entries:
    return {key: entry for key, entry in base.items() if not _dropped(key, layer)} | layer


def _dropped(key: str, layer: Entries) -> bool:
    """Whether the layer turns this key's step off or on again, or chooses another alternative."""
    owner = parent(key)
    if ARGUMENTS in (key, owner):
        return _dropped("model.factory", layer)
    if INPUTS in (key, owner) or key == "model.picture":
        return _dropped("model.onnx", layer)
    if owner == EACH:
        return False
    if owner and _is_outvoted(owner, layer):
        return True
    if f"{owner}.{OFF}" in layer or (leaf(key) == OFF and owner in layer):
        return True
    return _is_outvoted(key, layer)


def _is_outvoted(key: str, layer: Entries) -> bool:
    owner = parent(key)
    groups = vocabulary.section(owner).alternatives
    rivals = [name for group in groups if leaf(key) not in group for name in group]
    in_a_group = any(leaf(key) in group for group in groups)
    return in_a_group and any(f"{owner}.{name}" in layer for name in rivals)


def nest(values: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys to nested dictionaries."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        if value is not None:
            node = tree
            for name in key.split(".")[:-1]:
                node = node.setdefault(name, {})
            node[leaf(key)] = value
    return tree


def flatten(section: Section, *, with_defaults: bool = False) -> dict[str, Any]:
    """The values that were set, by dotted key: for code that treats every key alike."""
    flat: dict[str, Any] = {}
    for name, value in section:
        if isinstance(value, Section):
            inner = flatten(value, with_defaults=with_defaults)
            flat |= {f"{name}.{key}": item for key, item in inner.items()}
        elif with_defaults or name in section.model_fields_set:
            flat[name] = value
    return flat
