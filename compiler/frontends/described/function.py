"""A user's own onnxscript function, in place of a head's steps."""

import hashlib
from collections.abc import Sequence

import onnx_ir as ir
import onnxscript
from torch import Tensor

from detc.compiler.frontends.described import graphs
from detc.compiler.frontends.described.naming import listed
from detc.compiler.frontends.described.refusals import require_plain
from detc.compiler.frontends.shared.user_code import find_function, running_user_code
from detc.compiler.program import Network
from detc.compiler.reference.described.function import FunctionReader, model_calling
from detc.compiler.reference.described.network import Raw
from detc.compiler.spec.resources import Function
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import first_line

RESULTS = ("boxes", "scores", "keypoints")


class HeadFunction:
    def __init__(self, spec: Spec, function: Function, raw: Raw, classes: int) -> None:
        """`raw` is an example of the network's outputs."""
        place, name = spec.at("head.function"), f"`{function.name}`"
        with running_user_code(place, function, "the function's file"):
            script = find_function(place, function)
            if not isinstance(script, onnxscript.OnnxFunction):
                raise place.error(f"{name} is no onnxscript function", "add `@onnxscript.script()`")
            function_proto = script.to_function_proto()
            if function_proto.attribute:
                raise place.error(
                    f"{name} has no default for `{function_proto.attribute[0]}`", "give it one"
                )
            called = [
                each.to_function_proto()
                for each in script.function_ir.get_called_functions().values()
            ]
        shapes = {output: tuple(tensor.shape) for output, tensor in raw.items()}
        if len(function_proto.input) != len(raw):
            message = f"{name} takes {len(function_proto.input)} tensors"
            raise place.error(message, f"the network gives {listed(shapes)}")
        written = model_calling(function_proto, called, raw)
        model = graphs.cut(written, function_proto.output)
        require_plain(name, model.graph, place)
        model.graph.inputs[:] = [
            _input(model.graph, *pair)
            for pair in zip(function_proto.input, raw.values(), strict=True)
        ]
        proto = ir.to_proto(model)
        try:
            self.reader = FunctionReader(written)
            results = self.reader.results(raw)
        except Exception as error:
            message = f"{name} does not run on {listed(shapes)}: {first_line(error)}"
            raise place.error(message) from error
        self.shapes = dict(zip(RESULTS, (tuple(x.shape) for x in results), strict=False))
        if not _has_the_right_form(results, classes):
            message = f"{name} gives {' and '.join(str(list(x.shape)) for x in results)}"
            wanted = f"boxes [B,N,4] and scores [B,N,{classes}]"
            hint = f"it must give {wanted}, then any keypoints [B,N,P,2 or 3]"
            raise place.error(message, hint)
        graph = graphs.in_our_opset(function.name, proto, place)
        self.script, self.digest = script, _digest(graph)
        self.network = Network(function.name, 0, lambda _: graph, self.digest)


def _input(graph: ir.Graph, name: str, example: Tensor) -> ir.Value:
    """Even one that goes unused."""
    value = next((value for value in graph.inputs if value.name == name), ir.val(name))
    value.type = ir.TensorType(ir.DataType.from_numpy(example.numpy().dtype))
    value.shape = ir.Shape(example.shape)
    return value


def _has_the_right_form(results: Sequence[Tensor], classes: int) -> bool:
    shapes, rows = [tuple(x.shape) for x in results], tuple(results[0].shape[1:2])
    if shapes[:2] != [(1, *rows, 4), (1, *rows, classes)] or len(shapes) > 3:
        return False
    return all(len(s) == 4 and s[:2] == (1, *rows) and s[3] in (2, 3) for s in shapes[2:])


def _digest(graph: ir.Graph) -> str:
    """Of what it computes, and not of its names or its docstring."""
    numbers: dict[ir.Value | None, int] = {value: n for n, value in enumerate(graph.inputs)}
    digest = hashlib.sha256()
    for node in graph:
        digest.update(f"{node.op_type}{[numbers.get(value) for value in node.inputs]}".encode())
        for name, attribute in sorted(node.attributes.items()):
            is_tensor = attribute.type == ir.AttributeType.TENSOR
            value = attribute.value.numpy().tolist() if is_tensor else attribute.value
            digest.update(f"{name}{value}".encode())
        for value in node.outputs:
            numbers[value] = len(numbers)
    digest.update(str([numbers.get(value) for value in graph.outputs]).encode())
    return digest.hexdigest()
