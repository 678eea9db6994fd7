"""Moves a node from opset 18, where torch's exporter starts, to the model's opset.

ONNX's own converter works on whole models, cannot take a Split down to 17, and on failure does
not say which layer it was.
"""

from typing import Any

import numpy as np
import onnx

from detc.compiler.graph.value import Value

WRITTEN = 18

Node = tuple[list[Value | None], dict[str, Any]]

# What opset 18 added to older ops, with the values that mean the same as leaving it out.
_ADDED: dict[str, dict[str, tuple[object, ...]]] = {
    "Resize": {"antialias": (0,), "keep_aspect_ratio_policy": ("stretch",), "axes": ()},
    "LpPool": {"ceil_mode": (0,), "dilations": ()},
}
_GRID_SAMPLE_20 = {"bilinear": "linear", "bicubic": "cubic"}


class NotInOpset(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs opset {WRITTEN} or later")


def schema(op_type: str) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(op_type, WRITTEN)


def has(op_type: str, opset: int) -> bool:
    return onnx.defs.has(op_type, opset)


def convert(
    op_type: str, inputs: list[Value | None], attributes: dict[str, Any], opset: int, outputs: int
) -> Node:
    if not has(op_type, opset):
        raise NotInOpset(op_type)
    if opset < WRITTEN and schema(op_type).since_version == WRITTEN:
        return _to_17(op_type, inputs, dict(attributes), outputs)
    if opset >= 20 and op_type == "GridSample":
        mode = attributes.get("mode", "bilinear")
        return inputs, attributes | {"mode": _GRID_SAMPLE_20.get(mode, mode)}
    return inputs, attributes


def _to_17(
    op_type: str, inputs: list[Value | None], attributes: dict[str, Any], outputs: int
) -> Node:
    for name, neutral in _ADDED.get(op_type, {}).items():
        if name in attributes and attributes.pop(name) not in neutral:
            raise NotInOpset(f"{op_type} with `{name}`")
    if attributes.get("reduction") in ("max", "min"):
        raise NotInOpset(f"{op_type} with that `reduction`")
    if op_type == "Pad" and any(value is not None for value in inputs[3:]):
        raise NotInOpset("Pad with `axes`")
    if op_type.startswith("Reduce"):
        return _axes_as_attribute(op_type, inputs, attributes)
    if op_type == "Split" and attributes.pop("num_outputs", None):
        data = inputs[0]
        assert data is not None
        length = data.shape[attributes.get("axis", 0)]
        edges = np.minimum(np.arange(outputs + 1) * -(-length // outputs), length)
        return [data, data.op.constant(np.diff(edges).tolist())], attributes
    return inputs, attributes


def _axes_as_attribute(
    op_type: str, inputs: list[Value | None], attributes: dict[str, Any]
) -> Node:
    data, axes = (*inputs, None)[:2]
    listed = [] if axes is None else None if axes.constant is None else axes.constant.tolist()
    if listed is None or (attributes.pop("noop_with_empty_axes", 0) and not listed):
        raise NotInOpset(f"{op_type} without constant axes")
    return [data], attributes | ({"axes": listed} if listed else {})
