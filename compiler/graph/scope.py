"""The graph that constants go to: a model's main one, or the body of a function."""

from collections.abc import Iterator
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

_SAMPLED = 1024


def _holds(value: ir.Value, array: NDArray[Any]) -> bool:
    """By their bytes, which tell 0 from -0 and match NaN with itself."""
    return value.const_value is not None and value.const_value.tobytes() == array.tobytes()


class Scope:
    def __init__(self, graph: ir.Graph, numbers: Iterator[int]) -> None:
        self.graph = graph
        self.subgraphs: list[ir.Graph] = []
        self._numbers = numbers
        self._constants: dict[object, list[ir.Value]] = {}

    def constant(self, array: NDArray[Any]) -> ir.Value:
        """Equal arrays share one initializer."""
        # Hashing all of a model's weights would take longer than the rest of building it.
        sample = array.reshape(-1)[:: max(1, array.size // _SAMPLED)].tobytes()
        alike = self._constants.setdefault((array.dtype, array.shape, sample), [])
        value = next((known for known in alike if _holds(known, array)), None)
        if value is None:
            name = f"constant_{next(self._numbers)}"
            tensor = ir.tensor(array, name=name)
            alike.append(value := ir.val(name, tensor.dtype, array.shape, const_value=tensor))
        if not value.is_initializer():  # new, or once removed as unused
            self.graph.register_initializer(value)
        return value

    def reach(self, value: ir.Value) -> ir.Value:
        """What a node in here reads the value as. Another scope's constant is made again."""
        if value.const_value is None or value.graph is self.graph:
            return value
        return self.constant(value.const_value.numpy())


class FunctionScope(Scope):
    """A function sees nothing around it, so what its body reads from there becomes a parameter."""

    def __init__(self, graph: ir.Graph, numbers: Iterator[int]) -> None:
        super().__init__(graph, numbers)
        self.parameters: dict[ir.Value, ir.Value] = {}
        """By the argument that each stands for."""

    def _owns(self, value: ir.Value) -> bool:
        return value.graph is self.graph or any(value.graph is body for body in self.subgraphs)

    def reach(self, value: ir.Value) -> ir.Value:
        if self._owns(value) or value.const_value is not None:
            return super().reach(value)
        if value not in self.parameters:
            name = f"input_{next(self._numbers)}"
            self.parameters[value] = ir.val(name, value.dtype, value.shape)
            self.graph.inputs.append(self.parameters[value])
        return self.parameters[value]
