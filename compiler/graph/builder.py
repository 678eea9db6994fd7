"""Adds nodes to a model. Each gets its step's name and a fixed shape, and stays as written."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnxscript import GraphBuilder

from detc.compiler.common.maxima import MAX_ELEMENTS
from detc.compiler.common.node_names import node_name
from detc.compiler.common.opset import OPSET
from detc.compiler.graph import marks
from detc.compiler.graph.errors import BadNode, PastLimit
from detc.compiler.graph.marks import Role
from detc.compiler.graph.nodes import evaluate, reads_only_constants
from detc.compiler.graph.scope import Scope
from detc.compiler.graph.value import FLOAT, INT64, Value
from detc.compiler.targets.target import Choices

_IR_VERSION = 10  # the first that keeps the shapes inside functions
_INFERENCE_ERROR = "pkg.onnxscript.shape_inference_error"
_LONGEST_SHAPE = 16

TensorType = tuple[ir.DataType, Sequence[int]]


def empty_model() -> ir.Model:
    graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="detc")
    return ir.Model(graph, ir_version=_IR_VERSION, producer_name="detc")


@dataclass(frozen=True)
class Cursor:
    """Where the next node goes, and how it is marked."""

    builder: GraphBuilder
    scope: Scope
    step: str = "input"
    role: Role | None = None
    origin: str | None = None


class Ops:
    """`op.Relu(x)` adds a node."""

    def __init__(self, model: ir.Model, choices: Choices) -> None:
        self.model, self.choices = model, choices
        self.index_type = ir.DataType[choices.index_type]
        # Kept with the model, so that names stay unique whoever builds on it next.
        self.numbers: Iterator[int] = model.meta.setdefault("numbers", itertools.count())
        self.cursor = Cursor(GraphBuilder(model.graph), Scope(model.graph, self.numbers))

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.emit(op_type, inputs, attributes)[0]

    @contextmanager
    def moved(self, **changes: Any) -> Iterator[None]:
        """With these fields of the cursor changed."""
        outer = self.cursor
        self.cursor = replace(outer, **changes)
        try:
            yield
        finally:
            self.cursor = outer

    def marked(self, role: Role | None) -> AbstractContextManager[None]:
        return self.moved(role=role)

    def input(self, name: str, dtype: ir.DataType, shape: Sequence[int]) -> Value:
        return Value(self, self.cursor.builder.input(name, dtype, shape))

    def output(self, name: str, value: Value) -> None:
        self.cursor.builder.add_output(self.own(value).inner, name)

    def own(self, value: Value) -> Value:
        """Fit to be an output: made by a node of this very graph, and no output already."""
        node = value.inner.producer()
        is_here = node is not None and node.graph is self.cursor.builder.graph
        if is_here and not value.inner.is_graph_output():
            return value
        return self.declare("Identity", [value], {}, [(value.dtype, value.shape)])[0]

    def constant(self, data: Any, dtype: ir.DataType | None = None) -> Value:
        """Python floats become float32, and Python integers int64."""
        array = np.asarray(data)
        if dtype is None and not isinstance(data, np.ndarray | np.generic):
            dtype = {"f": FLOAT, "i": INT64}.get(array.dtype.kind)
        if dtype is not None and dtype.is_integer() and array.dtype.kind == "f":
            raise TypeError(f"{data} would be truncated to {dtype}")
        array = np.asarray(array, dtype.numpy() if dtype else None, order="C")
        return Value(self, self.cursor.scope.constant(array))

    def emit(
        self, op_type: str, inputs: Sequence[Any], attributes: dict[str, Any], outputs: int = 1
    ) -> list[Value]:
        node = self._add(op_type, self._operands(op_type, inputs), attributes, outputs)
        results = self._checked(node)
        return (
            self.folded(node)
            if _may_be_a_shape(results) and reads_only_constants(node)
            else results
        )

    def folded(self, node: ir.Node) -> list[Value]:
        """Constants in place of a node that was just added, and reads only constants."""
        results = zip(evaluate(node, OPSET), [value.dtype for value in node.outputs], strict=True)
        self.cursor.builder.graph.remove(node, safe=True)
        return [self.constant(array, dtype) for array, dtype in results]

    def declare(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        results: Sequence[TensorType],
        domain: str = "",
    ) -> list[Value]:
        """Adds a node whose results ONNX cannot infer."""
        return self._checked(self._add(op_type, inputs, attributes, results, domain))

    @contextmanager
    def subgraph(self, like: Sequence[Value]) -> Iterator[tuple[ir.Graph, list[Value]]]:
        """Sends nodes to a new graph, whose inputs have the types and shapes of `like`."""
        body = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name=self._name("body"))
        self.cursor.scope.subgraphs.append(body)
        with self.moved(builder=GraphBuilder(body)):
            yield body, [self.carried(body, value.dtype, value.shape) for value in like]

    def carried(self, body: ir.Graph, dtype: ir.DataType, shape: Sequence[int]) -> Value:
        """One more input of a subgraph."""
        body.inputs.append(ir.val(self._name("input"), dtype, shape))
        return Value(self, body.inputs[-1])

    def _name(self, what: str) -> str:
        return node_name(self.cursor.step, what, next(self.numbers))

    def _operands(self, op_type: str, inputs: Sequence[Any]) -> list[Value | None]:
        """A literal takes the type of the Value that the op's schema ties it to."""
        if not onnx.defs.has(op_type, OPSET):
            raise BadNode(self.cursor.step, f"ONNX has no {op_type} at opset {OPSET}")
        formal = [p.type_str for p in onnx.defs.get_schema(op_type, OPSET).inputs]
        tied = [formal[min(index, len(formal) - 1)] for index in range(len(inputs))]
        bound = {t: x.dtype for t, x in zip(tied, inputs, strict=True) if isinstance(x, Value)}
        return [
            x if x is None or isinstance(x, Value) else self.constant(x, bound.get(t))
            for t, x in zip(tied, inputs, strict=True)
        ]

    def _add(
        self,
        op_type: str,
        operands: Sequence[Value | None],
        attributes: dict[str, Any],
        results: int | Sequence[TensorType],
        domain: str = "",
    ) -> ir.Node:
        name = self._name("call" if domain else op_type)
        if isinstance(results, int):
            outputs = [ir.Value(name=f"{name}:{index}") for index in range(results)]
        else:
            outputs = [ir.val(f"{name}:{index}", *result) for index, result in enumerate(results)]
        inputs = [None if x is None else self.cursor.scope.reach(x.inner) for x in operands]
        node = ir.node(op_type, inputs, attributes, outputs=outputs, name=name, domain=domain)
        node.version = OPSET
        marks.set_role(node, self.cursor.role)
        marks.set_origin(node, self.cursor.origin)
        self.cursor.builder.add_node(node)
        return node

    def _checked(self, node: ir.Node) -> list[Value]:
        step = self.cursor.step
        # onnxscript does not raise on a bad node: it leaves a note on it.
        if error := node.metadata_props.get(_INFERENCE_ERROR):
            raise BadNode(step, f"{node.op_type} is invalid: {error}")
        if not all(value.shape is not None and value.shape.is_static() for value in node.outputs):
            raise BadNode(step, f"the shape of {node.op_type} depends on the picture")
        results = [Value(self, value) for value in node.outputs]
        if results[0].size > MAX_ELEMENTS:
            reason = f"a tensor of {list(results[0].shape)} is past the limit of 2^31 elements"
            raise PastLimit(step, reason, "use a smaller batch, picture or `limit`")
        return results


def _may_be_a_shape(results: list[Value]) -> bool:
    """The builder folds only these, since a later node's shape may depend on their values."""
    return all(value.dtype == INT64 and value.size <= _LONGEST_SHAPE for value in results)
