"""The kinds of rule that a target is written in. Each states its source."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `detc check` reads the targets, and has no time to import ONNX
    import onnx_ir as ir

Reasons = Iterator[str]


@dataclass(frozen=True, kw_only=True)
class Rule:
    source: str

    def accepts(self, op_type: str, dtype: str) -> bool:
        """A first answer, for choosing which ops to write in terms of others."""
        return True

    def against_node(self, node: ir.Node) -> Reasons:
        yield from ()

    def against_value(self, value: ir.Value) -> Reasons:
        yield from ()

    def against_model(self, model: ir.Model) -> Reasons:
        yield from ()


def op_table(op_types: str, *types: str) -> dict[str, tuple[str, ...]]:
    return dict.fromkeys(op_types.split(), types)


def operand_type(node: ir.Node) -> str:
    """The type that a node computes in, if that is known."""
    index = {"Where": 1, "OneHot": 2}.get(node.op_type, 0)
    value = node.inputs[index] if index < len(node.inputs) else None
    return value.dtype.name if value is not None and value.dtype else ""


@dataclass(frozen=True)
class Operators(Rule):
    """The ops that exist, each with the types it computes in. No types means any."""

    types: Mapping[str, Collection[str]]
    complete: bool = True
    """Whether an op that is not listed is missing."""

    def accepts(self, op_type: str, dtype: str) -> bool:
        if op_type not in self.types:
            return not self.complete
        return not dtype or not self.types[op_type] or dtype in self.types[op_type]

    def against_node(self, node: ir.Node) -> Reasons:
        dtype = operand_type(node)
        if node.domain or self.accepts(node.op_type, dtype):
            return
        known = node.op_type in self.types
        yield f"{node.op_type} takes no {dtype.lower()}" if known else f"has no {node.op_type}"


@dataclass(frozen=True)
class Refuse(Rule):
    op_types: Collection[str]
    reason: str

    def accepts(self, op_type: str, dtype: str) -> bool:
        return op_type not in self.op_types

    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type in self.op_types:
            yield f"{node.op_type} {self.reason}"


@dataclass(frozen=True)
class StandardDomain(Rule):
    def against_node(self, node: ir.Node) -> Reasons:
        if node.domain:
            yield f"{node.op_type} is from `{node.domain}`, not from standard ONNX"


@dataclass(frozen=True)
class Attribute(Rule):
    op_type: str
    name: str
    allowed: tuple[object, ...]

    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type == self.op_type and self.name in node.attributes:
            value = node.attributes[self.name].value
            items = value if isinstance(value, list | tuple) else [value]
            if any(item not in self.allowed for item in items):
                yield f"{self.op_type} takes no `{self.name}` of {value}"


@dataclass(frozen=True)
class ConstantInput(Rule):
    op_types: Collection[str]
    index: int
    name: str

    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type in self.op_types and len(node.inputs) > self.index:
            value = node.inputs[self.index]
            if value is not None and value.const_value is None:
                yield f"{node.op_type} needs constant `{self.name}`"


@dataclass(frozen=True)
class TopKCount(Rule):
    most: int

    def against_node(self, node: ir.Node) -> Reasons:
        k = node.inputs[1] if node.op_type == "TopK" and len(node.inputs) > 1 else None
        if k is not None and k.const_value and k.const_value.numpy().max(initial=0) > self.most:
            yield f"TopK takes at most {self.most} elements"


@dataclass(frozen=True)
class TopKAxis(Rule):
    last_axes: int

    def against_node(self, node: ir.Node) -> Reasons:
        data = node.inputs[0] if node.op_type == "TopK" and node.inputs else None
        if data is not None and data.shape:
            axis = node.attributes.get_int("axis", -1) % len(data.shape)
            if axis < len(data.shape) - self.last_axes:
                yield f"TopK works on the last {self.last_axes} axes only"


@dataclass(frozen=True)
class LinearResize(Rule):
    last_axes: int

    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type != "Resize" or node.attributes.get_string("mode") != "linear":
            return
        before, after = _dims(node.inputs[0]), _dims(node.outputs[0])
        if before and after and before[: -self.last_axes] != after[: -self.last_axes]:
            yield f"linear Resize works on the last {self.last_axes} axes only"


@dataclass(frozen=True)
class Rank(Rule):
    most: int

    def against_value(self, value: ir.Value) -> Reasons:
        if value.shape is not None and len(value.shape) > self.most:
            yield f"a tensor has more than {self.most} axes"


@dataclass(frozen=True)
class Elements(Rule):
    most: int

    def against_value(self, value: ir.Value) -> Reasons:
        if math.prod(_dims(value) or ()) > self.most:
            yield f"a tensor has more than {self.most:,} elements"


@dataclass(frozen=True)
class Uint8AtEdges(Rule):
    """uint8 is for inputs and outputs, one cast away from one of these types."""

    partners: tuple[str, ...]

    def accepts(self, op_type: str, dtype: str) -> bool:
        return dtype != "UINT8" or op_type == "Cast"

    def against_node(self, node: ir.Node) -> Reasons:
        values = [v for v in (*node.inputs, *node.outputs) if v is not None and v.dtype]
        types = {str(v.dtype) for v in values}
        if "UINT8" not in types:
            return
        at_edge = all(
            v.is_graph_input() or v.is_graph_output() for v in values if str(v.dtype) == "UINT8"
        )
        if node.op_type != "Cast" or not at_edge or types - {"UINT8", *self.partners}:
            yield "uint8 is only for inputs and outputs, cast to or from a float"


@dataclass(frozen=True)
class NarrowIntegers(Rule):
    """int64 constants are clamped to int32. That is harmless only as the bounds of a Slice."""

    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type == "Slice":
            return
        for value in node.inputs:
            if value is not None and value.const_value and str(value.dtype) == "INT64":
                array = value.const_value.numpy()
                if (array != array.astype("int32")).any():
                    yield "an int64 constant does not fit the int32 that it is narrowed to"


@dataclass(frozen=True)
class SymmetricQuantisation(Rule):
    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear") or len(node.inputs) < 3:
            return
        if (zero := node.inputs[2]) is not None and (
            zero.const_value is None or zero.const_value.numpy().any()
        ):
            yield f"{node.op_type} takes only a constant zero point of 0"


@dataclass(frozen=True)
class ErfOnlyInGelu(Rule):
    """The compiler has no Erf, but recognises `x * 0.5 * (erf(x / sqrt(2)) + 1)`."""

    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type == "Erf":
            around = [[n.op_type for n in ns] for ns in (node.predecessors(), node.successors())]
            if around not in ([["Div"], ["Add"]], [["Mul"], ["Add"]]):
                yield "has Erf only inside a GELU"


@dataclass(frozen=True)
class WholeWindows(Rule):
    """An AveragePool must divide each window by the same number."""

    otherwise: str

    def against_node(self, node: ir.Node) -> Reasons:
        given = {name: attribute.value for name, attribute in node.attributes.items()}
        if node.op_type == "AveragePool" and has_partial_windows(given):
            yield f"an AveragePool whose windows reach over the edge {self.otherwise}"


def has_partial_windows(attributes: Mapping[str, Any]) -> bool:
    is_padded = any(attributes.get("pads", ())) or "SAME" in attributes.get("auto_pad", "")
    leaves_padding_out = is_padded and not attributes.get("count_include_pad")
    return leaves_padding_out or bool(attributes.get("ceil_mode"))


@dataclass(frozen=True)
class UnitSteps(Rule):
    def against_node(self, node: ir.Node) -> Reasons:
        steps = node.inputs[4] if node.op_type == "Slice" and len(node.inputs) > 4 else None
        if steps is not None and steps.const_value and (steps.const_value.numpy() != 1).any():
            yield "Slice takes no `steps`"


@dataclass(frozen=True)
class NoFunctions(Rule):
    def against_model(self, model: ir.Model) -> Reasons:
        if model.functions:
            yield "has no local functions"


@dataclass(frozen=True)
class FixedShapes(Rule):
    def against_value(self, value: ir.Value) -> Reasons:
        if value.dtype is None or _dims(value) is None:
            yield "a tensor has no fixed shape"

    def against_node(self, node: ir.Node) -> Reasons:
        if node.op_type == "Loop" and not (node.inputs[0] and node.inputs[0].const_value):
            yield "a Loop has no fixed bound on its trips"


def _dims(value: ir.Value | None) -> tuple[int, ...] | None:
    if value is None or value.shape is None or not value.shape.is_static():
        return None
    return value.shape.numpy()
