"""What nodes and functions tell the passes: what each is for."""

from dataclasses import dataclass
from enum import Enum

import onnx_ir as ir

_ROLE, _STEP, _KIND = "detc.role", "detc.step", "detc.network"
_LAYER, _SPARED, _ORIGIN = "detc.layer", "detc.spared", "detc.origin"


class Role(str, Enum):
    LEARNED = "learned"
    """Part of a network."""
    ON_FEATURES = "on features"
    """detc's own work on a network's results, which may keep to their precision."""
    FINITE_CHECK = "finite check"
    """Lines values up for a sum of each picture's, which takes them in any order."""


def role_of(node: ir.Node) -> Role | None:
    role = node.metadata_props.get(_ROLE)
    return None if role is None else Role(role)


def set_role(node: ir.Node, role: Role | None) -> None:
    if role is None:
        node.metadata_props.pop(_ROLE, None)
    else:
        node.metadata_props[_ROLE] = role.value


def layer_of(node: ir.Node) -> str | None:
    """The name that a learned product had in its own model."""
    return node.metadata_props.get(_LAYER)


def set_layer(node: ir.Node, name: str) -> None:
    node.metadata_props[_LAYER] = name


def origin_of(node: ir.Node) -> str | None:
    """The layer of the user's model that it came from, for messages."""
    return node.metadata_props.get(_ORIGIN)


def set_origin(node: ir.Node, name: str | None) -> None:
    if name:
        node.metadata_props[_ORIGIN] = name


def is_spared(node: ir.Node) -> bool:
    """Whether it stays in fp32 at every precision."""
    return _SPARED in node.metadata_props


def spare(node: ir.Node) -> None:
    node.metadata_props[_SPARED] = "yes"


def copy_marks(source: ir.Node, copy: ir.Node | None) -> None:
    assert copy is not None
    copy.metadata_props.update(source.metadata_props)


def clear(node: ir.Node) -> None:
    for key in (_ROLE, _LAYER, _SPARED, _ORIGIN):
        node.metadata_props.pop(key, None)


class NetworkKind(str, Enum):
    BACKBONE = "backbone"
    HEAD = "head"
    WHOLE = "whole"
    """From pixels to boxes."""


@dataclass(frozen=True)
class MarkedNetwork:
    function: ir.Function
    step: str
    kind: NetworkKind


def mark_network(function: ir.Function, step: str, kind: NetworkKind) -> None:
    function.metadata_props.update({_STEP: step, _KIND: kind.value})


def networks_of(model: ir.Model) -> list[MarkedNetwork]:
    return [
        MarkedNetwork(function, marks[_STEP], NetworkKind(marks[_KIND]))
        for function in model.functions.values()
        if _KIND in (marks := function.metadata_props)
    ]
