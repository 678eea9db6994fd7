"""Builds one graph. Every node, ours or exported by torch, passes through `Ops.emit`.

There it gets its step's name and a fixed shape, is folded if its inputs are constant, is put in
the model's opset, and is expanded into other ops if the target or the spec rules it out.
"""

import hashlib
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator
from onnxscript import GraphBuilder

from detc.compiler.graph import opsets
from detc.compiler.graph.expansions import EXPANSIONS
from detc.compiler.graph.value import FLOAT, INT64, Value
from detc.compiler.spec.maxima import MAX_ELEMENTS
from detc.compiler.targets.rules import operand_type
from detc.compiler.targets.target import Release

TAPS = "detc.taps"
"""The entry of a model's `metadata_props` that names its tapped tensors."""

_INFERENCE_ERROR = "pkg.onnxscript.shape_inference_error"
# Folding may grow a constant to this many elements; past it the file would pay for the runtime.
_MAX_FOLDED = 1 << 16


class BuildError(Exception):
    """A node that cannot be part of a static graph."""

    def __init__(self, step: str, reason: str, hint: str = "change or replace that layer") -> None:
        super().__init__(f"{step}: {reason}")
        self.step, self.reason, self.hint = step, reason, hint


class PastLimit(BuildError):
    """The spec asks for more than detc will build, on any target."""


class Ops:
    """`op.Relu(x)` adds a node. Ops are written as opset 18 defines them."""

    def __init__(self, target: Release, opset: int = 17, forbid: Collection[str] = ()) -> None:
        self.graph = ir.Graph([], [], nodes=[], opset_imports={"": opset}, name="detc")
        self.lowering = target.lowering
        self.index_type = ir.DataType[target.lowering.index_type]
        self.opset = opset
        self.watched: list[tuple[str, Value, bool]] = []
        """For calibration: a step, one of its tensors, and whether a product reads that."""
        self._target = target
        self._forbid = forbid
        self._builder = GraphBuilder(self.graph)
        self.current_step = "input"
        self._numbers = itertools.count()
        self._constants: dict[object, Value] = {}
        self._taps: dict[str, ir.Value] = {}
        self._expanding: set[str] = set()

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.emit(op_type, inputs, attributes)[0]

    @contextmanager
    def step(self, key: str) -> Iterator[None]:
        """Names the nodes made inside after the spec's key that they lower."""
        outer, self.current_step = self.current_step, key
        try:
            yield
        finally:
            self.current_step = outer

    def allows(self, op_type: str, dtype: str = "") -> bool:
        return op_type not in self._forbid and self._target.accepts(op_type, dtype)

    def input(self, name: str, dtype: ir.DataType, shape: Sequence[int]) -> Value:
        return Value(self, self._builder.input(name, dtype, shape))

    def output(self, name: str, value: Value) -> None:
        if value.inner.producer() is None or value.inner.is_graph_output():
            value = self._add("Identity", [value], {}, 1)[0]
        self._builder.add_output(value.inner, name)

    def tap(self, name: str, value: Value) -> None:
        """Marks a tensor that `verify` reads to find where two models part ways."""
        self._taps[name] = value.inner

    def taps(self) -> dict[str, str]:
        """The tensor behind each tap that is still part of the graph."""
        nodes = set(self.graph)
        return {tap: v.name or "" for tap, v in self._taps.items() if v.producer() in nodes}

    def constant(self, data: Any, dtype: ir.DataType | None = None) -> Value:
        """Python floats become float32, and Python integers int64."""
        array = np.asarray(data)
        if dtype is None and not isinstance(data, np.ndarray | np.generic):
            dtype = {"f": FLOAT, "i": INT64}.get(array.dtype.kind)
        if dtype is not None and dtype.is_integer() and array.dtype.kind == "f":
            raise TypeError(f"{data} would be truncated to {dtype}")
        array = np.asarray(array, dtype.numpy() if dtype else None, order="C")
        key = (array.dtype, array.shape, hashlib.sha256(array.data).digest())
        if key not in self._constants:
            name = f"constant_{len(self._constants)}"
            inner = self._builder.initializer(ir.tensor(array, name=name), qualify=False)
            self._constants[key] = Value(self, inner)
        return self._constants[key]

    def emit(
        self, op_type: str, inputs: Sequence[Any], attributes: dict[str, Any], outputs: int = 1
    ) -> list[Value]:
        values = self._operands(op_type, inputs)
        dtype = operand_type(op_type, [v.dtype.name if v is not None else "" for v in values])
        usable = self.allows(op_type, dtype) and opsets.has(op_type, self.opset)
        if not usable and (expanded := self._expand(op_type, values, attributes)) is not None:
            return [expanded]
        try:
            values, attributes = opsets.convert(op_type, values, attributes, self.opset, outputs)
        except opsets.NotInOpset as error:
            raise BuildError(
                self.current_step, str(error), "raise `opset`, on a target that can"
            ) from None
        results = self._add(op_type, values, attributes, outputs)
        if op_type == "DequantizeLinear":  # a runtime finds the int8 weights through this node
            return results
        return self._folded(values, results) or results

    @contextmanager
    def subgraph(self, like: Sequence[Value]) -> Iterator[tuple[ir.Graph, list[Value]]]:
        """Sends nodes to a new graph, whose inputs have the types and shapes of `like`."""
        imports = dict(self.graph.opset_imports)
        body = ir.Graph([], [], nodes=[], opset_imports=imports, name=self._name("body"))
        outer, self._builder = self._builder, GraphBuilder(body, parent=self._builder)
        try:
            yield body, [self.carried(body, value.dtype, value.shape) for value in like]
        finally:
            self._builder = outer

    def carried(self, body: ir.Graph, dtype: ir.DataType, shape: Sequence[int]) -> Value:
        """One more input of a subgraph."""
        body.inputs.append(ir.val(self._name("input"), dtype, shape))
        return Value(self, body.inputs[-1])

    def declare(
        self,
        op_type: str,
        inputs: Sequence[Value],
        attributes: dict[str, Any],
        results: Sequence[tuple[ir.DataType, Sequence[int]]],
    ) -> list[Value]:
        """Adds a node as it is, with result shapes that ONNX cannot infer."""
        outputs = [ir.val(self._name("result"), dtype, shape) for dtype, shape in results]
        inner = [value.inner for value in inputs]
        name = self._name(op_type)
        self._builder.add_node(ir.node(op_type, inner, attributes, outputs=outputs, name=name))
        return [Value(self, value) for value in outputs]

    def _name(self, what: str) -> str:
        return f"{self.current_step}/{what}_{next(self._numbers)}"

    def _operands(self, op_type: str, inputs: Sequence[Any]) -> list[Value | None]:
        """A literal takes the type of the Value that the op's schema ties it to."""
        formal = [p.type_str for p in opsets.schema(op_type).inputs]
        tied = [formal[min(index, len(formal) - 1)] for index in range(len(inputs))]
        bound = {t: x.dtype for t, x in zip(tied, inputs, strict=True) if isinstance(x, Value)}
        return [
            x if x is None or isinstance(x, Value) else self.constant(x, bound.get(t))
            for t, x in zip(tied, inputs, strict=True)
        ]

    def _expand(
        self, op_type: str, values: list[Value | None], attributes: dict[str, Any]
    ) -> Value | None:
        """None leaves the node in place, for the checker to report."""
        if op_type not in EXPANSIONS or op_type in self._expanding:
            return None
        self._expanding.add(op_type)
        try:
            return EXPANSIONS[op_type](self, *values, **attributes)
        finally:
            self._expanding.remove(op_type)

    def _add(
        self, op_type: str, values: Sequence[Value | None], attributes: dict[str, Any], count: int
    ) -> list[Value]:
        name = self._name(op_type)
        outputs = [ir.Value(name=f"{name}:{index}") for index in range(count)]
        inputs = [None if value is None else value.inner for value in values]
        node = ir.node(op_type, inputs, attributes, outputs=outputs, name=name, version=self.opset)
        self._builder.add_node(node)
        # onnxscript does not raise on a bad node: it leaves a note on it.
        if error := node.metadata_props.get(_INFERENCE_ERROR):
            raise BuildError(self.current_step, f"{op_type} is invalid: {error}")
        if not all(value.shape is not None and value.shape.is_static() for value in outputs):
            raise BuildError(self.current_step, f"the shape of {op_type} depends on the picture")
        results = [Value(self, value) for value in outputs]
        if results[0].size > MAX_ELEMENTS:
            reason = f"a tensor of {list(results[0].shape)} is past the limit of 2^31 elements"
            raise PastLimit(self.current_step, reason, "use a smaller batch, picture or `limit`")
        return results

    def _folded(self, values: list[Value | None], results: list[Value]) -> list[Value] | None:
        given = [value for value in values if value is not None]
        if not given or any(value.inner.const_value is None for value in given):
            return None
        if results[0].size > max(_MAX_FOLDED, sum(value.size for value in given)):
            return None
        node = results[0].inner.producer()
        assert node is not None
        proto: onnx.NodeProto = ir.to_proto(node)
        feeds = {value.inner.name or "": value.constant for value in given}
        with np.errstate(all="ignore"):
            arrays = ReferenceEvaluator(proto, opsets={"": self.opset}).run(None, feeds)
        self._builder.graph.remove(node, safe=True)
        return [self.constant(array, r.dtype) for array, r in zip(arrays, results, strict=True)]


def step_of(node_name: str) -> str:
    return node_name.partition("/")[0]
