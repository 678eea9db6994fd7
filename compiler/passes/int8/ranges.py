"""Makes better use of a tensor's 256 levels, without changing what the layers compute."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from detc.compiler.graph.nodes import (
    Array,
    replace_weights,
    shape_of,
    sole_user,
    weight_and_bias,
)
from detc.compiler.passes.int8.choice import data_of, layers_after
from detc.compiler.passes.observed import Floats, Observed

Seen = dict[ir.Value, Observed]

# A positive gain on a channel passes through these unchanged.
_TRANSPARENT = {"Add", "LeakyRelu", "MaxPool", "Relu", "Resize"}
# Full strength would clip whatever a channel did not show in calibration, and crowd the weights.
# On a small map many channels fire too rarely to be judged.
_STRONG, _WEAK, _MANY_PIXELS = 0.75, 0.25, 8192
_FAINTEST = 0.05
_WHERE_A_SILU_IS_FLAT = -7.0
_LAYERS_OF_A_TOWER = 2


def drop_hidden_lows(seen: Seen) -> Seen:
    """A value that a ReLU will turn into zero, whatever is added to it first, needs no level."""
    floors: dict[ir.Value, Floats | float] = {}
    for value in seen:
        if sole_user(value, "Relu"):
            floors[value] = 0
        elif _feeds_only_a_silu(value):
            floors[value] = _WHERE_A_SILU_IS_FLAT
        elif (join := sole_user(value, "Add")) and sole_user(join.outputs[0], "Relu"):
            other = next(addend for addend in data_of(join) if addend is not value)
            if other in seen and other.shape == value.shape:
                floors[value] = -seen[other].highs.max(axis=0).clip(min=0)
    lows = {value: np.maximum(seen[value].lows, floor) for value, floor in floors.items()}
    return seen | {value: replace(seen[value], lows=lows[value]) for value in lows}


def _feeds_only_a_silu(value: ir.Value) -> bool:
    users = {user.op_type: user for user in value.consumers()}
    if len(value.uses()) != 2 or users.keys() != {"Sigmoid", "Mul"} or value.is_graph_output():
        return False
    return sole_user(users["Sigmoid"].outputs[0]) is users["Mul"]


def keep_peaks(seen: Seen, graph: ir.Graph) -> Seen:
    """Near the outputs, a tensor's highest values are the objects, so no picture's are clipped."""
    near = (node for node, count in layers_after(graph).items() if count <= _LAYERS_OF_A_TOWER)
    late = [value for node in near for value in node.outputs if value in seen]
    return seen | {v: replace(seen[v], highs=seen[v].highs.max(0, keepdims=True)) for v in late}


def equalize(seen: Seen) -> Seen:
    """Channels share one step, so a faint one is raised by its writer and lowered by its reader."""
    seen = dict(seen)
    for group in _groups(list(seen)):
        writers, readers = _ends(group)
        if not _can_scale(group, writers, readers):
            continue
        members = [value for value in group if value in seen]
        gains = _gains(np.max([seen[value].reach for value in members], axis=0), members[0])
        for node in writers:
            _scale(node, outputs=gains, inputs=1)
        for node in readers:
            _scale(node, outputs=1, inputs=1 / gains)
        seen |= {value: seen[value].scaled(gains) for value in members}
    return seen


def _groups(values: list[ir.Value]) -> Iterator[list[ir.Value]]:
    """The tensors that must get the same gains, such as all of a residual stream."""
    done: set[ir.Value] = set()
    for start in values:
        group = [] if start in done else [start]
        done.add(start)
        for value in group:
            for node in (value.producer(), *value.consumers()):
                if node is not None and node.op_type in _TRANSPARENT:
                    linked = dict.fromkeys([*data_of(node), node.outputs[0]])
                    group += [other for other in linked if other not in done]
                    done.update(linked)
        if group:
            yield group


def _ends(group: list[ir.Value]) -> tuple[list[ir.Node], list[ir.Node]]:
    writers = [node for value in group if (node := value.producer())]
    readers = [node for value in group for node in value.consumers()]
    return (
        [node for node in writers if node.op_type not in _TRANSPARENT],
        [node for node in readers if node.op_type not in _TRANSPARENT],
    )


def _can_scale(group: list[ir.Value], writers: list[ir.Node], readers: list[ir.Node]) -> bool:
    inner = all(v.producer() and v.shape and not v.is_graph_output() for v in group)
    alike = inner and len({(len(v.shape), v.shape[1:2]) for v in group if v.shape}) == 1
    return alike and all(map(_owns_its_weights, [*writers, *readers]))


def _owns_its_weights(node: ir.Node) -> bool:
    weight = node.inputs[1] if node.op_type == "Conv" and weight_and_bias(node) else None
    return weight is not None and len(weight.uses()) == 1


def _gains(reach: Floats, tensor: ir.Value) -> Floats:
    strength = _STRONG if np.prod(shape_of(tensor)[2:]) >= _MANY_PIXELS else _WEAK
    return np.asarray((reach / max(reach.max(), 1e-30)).clip(min=_FAINTEST) ** -strength)


def _scale(conv: ir.Node, *, outputs: Array | float, inputs: Array | float) -> None:
    parameters = weight_and_bias(conv)
    assert parameters is not None
    weight, bias = parameters
    groups = conv.attributes.get_int("group") or 1
    taps = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    taps = taps * np.resize(outputs, len(weight)).reshape(groups, -1, 1, 1)
    taps = taps * np.resize(inputs, groups * weight.shape[1]).reshape(groups, 1, -1, 1)
    replace_weights([conv], taps.reshape(weight.shape), [bias * outputs])
