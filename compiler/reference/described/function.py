"""Reads a network's outputs with the user's own onnxscript function."""

from collections.abc import Sequence

import onnx
import onnx.inliner
from onnx import helper
from torch import Tensor

from detc.compiler.reference.described.head import Predicted
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.described.running import Runnable


class FunctionReader:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._inputs = [value.name for value in model.graph.input]
        self._runnable = Runnable(onnx.inliner.inline_local_functions(model))

    def results(self, raw: Raw) -> list[Tensor]:
        return list(self._runnable(dict(zip(self._inputs, raw.values(), strict=True))).values())

    def __call__(self, raw: Raw) -> Predicted:
        boxes, scores, *keypoints = (result[0].float() for result in self.results(raw))
        return Predicted(boxes, scores, keypoints=keypoints[0] if keypoints else None)


def model_calling(
    function: onnx.FunctionProto, called: Sequence[onnx.FunctionProto], example: Raw
) -> onnx.ModelProto:
    """The call gives each default argument. Its sides are free, since `init` tries many sizes."""
    call = helper.make_node(function.name, function.input, function.output, domain=function.domain)
    call.attribute.extend(function.attribute_proto)
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype), [None] * tensor.ndim
        )
        for name, tensor in zip(function.input, example.values(), strict=True)
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in function.output]
    opsets = {o.domain: o.version for each in (*called, function) for o in each.opset_import}
    imports = [helper.make_opsetid(*pair) for pair in (opsets | {function.domain: 1}).items()]
    graph = helper.make_graph([call], function.name, inputs, outputs)
    return helper.make_model(
        graph, opset_imports=imports, functions=[function, *called], ir_version=10
    )
