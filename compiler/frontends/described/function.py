"""A user's own onnxscript function, in place of a head's steps."""

import onnx
import onnxscript
from torch import Tensor

from detc.compiler.frontends.described.columns import listed
from detc.compiler.frontends.described.graphs import Runnable, as_network, require_plain
from detc.compiler.frontends.described.source import Raw
from detc.compiler.frontends.shared.user_code import find_function, running_user_code
from detc.compiler.program.described import ReadByFunction
from detc.compiler.spec.resources import Function
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import first_line


class HeadFunction:
    def __init__(self, spec: Spec, function: Function, raw: Raw, classes: int) -> None:
        """`raw` is an example of the network's outputs."""
        place, name = spec.at("head.function"), f"`{function.name}`"
        with running_user_code(place, function, "the function's file"):
            script = find_function(place, function)
            if not isinstance(script, onnxscript.OnnxFunction):
                raise place.error(f"{name} is no onnxscript function", "add `@onnxscript.script()`")
            proto = script.to_model_proto()
        require_plain(name, proto, place)
        shapes = {output: tuple(tensor.shape) for output, tensor in raw.items()}
        if len(proto.graph.input) != len(raw):
            message = f"{name} takes {len(proto.graph.input)} tensors"
            raise place.error(message, f"the network gives {listed(shapes)}")
        self._inputs = _retype(proto, raw)
        try:
            self._runnable = Runnable(proto)
            results = [tuple(tensor.shape) for tensor in self(raw)]
        except Exception as error:
            message = f"{name} does not run on {listed(shapes)}: {first_line(error)}"
            raise place.error(message) from error
        rows = results[0][1:2]
        if results != [(1, *rows, 4), (1, *rows, classes)]:
            message = f"{name} gives {' and '.join(str(list(shape)) for shape in results)}"
            raise place.error(message, f"it must give boxes [B,N,4] and scores [B,N,{classes}]")
        outputs = [value.name for value in proto.graph.output]
        self.step = ReadByFunction(
            spec.at("head"), as_network(function.name, proto, outputs, place)
        )

    def __call__(self, raw: Raw) -> list[Tensor]:
        return list(self._runnable(dict(zip(self._inputs, raw.values(), strict=True))).values())


def _retype(proto: onnx.ModelProto, raw: Raw) -> list[str]:
    """Its annotations may be absent, or for another batch. Gives its inputs' names."""
    for value, tensor in zip(proto.graph.input, raw.values(), strict=True):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype)
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, None))
    for value in proto.graph.output:
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    return [value.name for value in proto.graph.input]
