"""Traces Python code into onnxscript functions, and calls them."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import onnx_ir as ir
import onnxscript

from detc.compiler.graph.builder import OPSET, Ops
from detc.compiler.graph.scope import FunctionScope
from detc.compiler.graph.value import Traced, Value

T = TypeVar("T")

DOMAIN = "detc"
_OPSETS = {"": OPSET, DOMAIN: 1}


def call(op: Ops, name: str, body: Callable[[], T]) -> T:
    """Makes `body` a function of that name, and adds one call of it.

    Its parameters are the Values that it reads. Its results are those that it makes and returns,
    alone or within lists, tuples, dictionaries and `Traced` dataclasses.
    """
    returned: list[T] = []
    made: dict[ir.Value, Value] = {}

    def collect(value: Value) -> Value:
        if value.constant is None and value.inner.graph is op.cursor.builder.graph:
            made[value.inner] = value
        return value

    def trace() -> list[Value]:
        returned.append(_map_values(collect, body()))
        return list(made.values())

    arguments = define(op, name, trace)
    types = [(value.dtype, value.shape) for value in made.values()]
    results = dict(zip(made, op.declare(name, arguments, {}, types, DOMAIN), strict=True))
    op.cursor.builder.graph[-1].name = name
    op.cursor.scope.graph.opset_imports.update(_OPSETS)
    outcome: T = _map_values(lambda value: results.get(value.inner, value), returned[0])
    return outcome


def define(
    op: Ops, name: str, body: Callable[[], Sequence[Value]], given: Sequence[Value] = ()
) -> list[Value]:
    """Puts the function in the model. Gives the arguments that a call needs, `given` first."""
    arguments: list[Value] = []

    def trace(script: onnxscript.OpBuilder) -> None:
        graph = script.builder.graph
        scope = FunctionScope(graph, op.numbers)
        for value in given:
            scope.reach(value.inner)
        with op.moved(builder=script.builder, scope=scope):
            for result in body():
                graph.outputs.append(op.own(result).inner)
        arguments.extend(Value(op, argument) for argument in scope.parameters)

    function = onnxscript.build_function(
        trace, [], domain=DOMAIN, name=name, opset_imports={"": OPSET}
    )
    op.model.functions[function.identifier()] = function
    return arguments


def named(model: ir.Model, name: str) -> ir.Function:
    return model.functions[DOMAIN, name, ""]


def _map_values(change: Callable[[Value], Value], tree: Any) -> Any:
    match tree:
        case Value():
            return change(tree)
        case list() | tuple():
            return type(tree)(_map_values(change, item) for item in tree)
        case dict():
            return {key: _map_values(change, item) for key, item in tree.items()}
        case Traced() if is_dataclass(tree):
            parts = {f.name: _map_values(change, getattr(tree, f.name)) for f in fields(tree)}
            return replace(tree, **parts)
        case _:
            return tree
