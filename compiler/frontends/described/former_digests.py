"""A head's digest as the first releases stored it, so that their models can be found stale."""

import hashlib
import json
from typing import Any

import onnx
import onnx.inliner
import onnx_ir as ir
import onnxscript
from onnx_ir.passes import common

from detc.compiler.common.opset import OPSET
from detc.compiler.reference.described.network import Raw
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf


def of_steps(spec: Spec, layout: str) -> str:
    """`layout` is that of the boxes."""
    head = spec.settings.head
    steps = [(k, getattr(head, leaf(k)).model_dump(exclude_defaults=True)) for k in spec.head_steps]
    return hashlib.sha256(json.dumps([steps, layout == "columns"]).encode()).hexdigest()


def of_function(script: onnxscript.OnnxFunction[Any, Any], raw: Raw) -> str:
    """Of its whole model's bytes, names and docstring included."""
    proto = script.to_model_proto()
    for value, tensor in zip(proto.graph.input, raw.values(), strict=True):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype)
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, None))
    for value in proto.graph.output:
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
    if all(entry.version < OPSET for entry in proto.opset_import if not entry.domain):
        proto = onnx.version_converter.convert_version(proto, OPSET)
    model: ir.Model = ir.from_proto(proto)
    common.RemoveUnusedNodesPass()(model)
    model.graph.sort()
    return hashlib.sha256(ir.to_proto(model).SerializeToString()).hexdigest()
