"""Puts what format 1 recorded of a described network into today's terms.

A digest cannot be converted. So each is worked out again as it was then, from today's source, and
where it agrees the model gets today's digest.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import onnx
import onnx.inliner
import onnx_ir as ir
import onnxscript
from onnx_ir.passes import common

from detc.compiler.frontends.described import graphs
from detc.compiler.frontends.described.function import HeadFunction
from detc.compiler.frontends.described.heads import HEAD_TRAIT, Reading
from detc.compiler.frontends.described.naming import tensors_read
from detc.compiler.frontends.described.onnx_file import weights_sha256
from detc.compiler.frontends.described.onnx_source import OnnxSource
from detc.compiler.frontends.described.source import Source
from detc.compiler.reference.described.network import Raw
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf
from detc.runtime.model.metadata import Metadata

# Only the second release stored this, in place of `HEAD_TRAIT`.
_STEPS_TRAIT = "steps in `head`"
_OPSET_THEN = 18


@dataclass(frozen=True)
class FromFormat1:
    spec: Spec
    source: Source
    head: Reading | HeadFunction
    example: Raw

    def __call__(self, model: Metadata) -> Metadata:
        changes: dict[str, object] = {}
        if stored := model.traits.get(_STEPS_TRAIT):
            digest = self.head.digest if stored == self._head_as_then() else stored
            changes["traits"] = model.traits | {HEAD_TRAIT: digest}
            # It kept a file's own float16 or 8-bit layers, and still called the model fp32.
            if model.precision == "fp32" and self.source.precision != "fp32":
                changes |= {"precision": self.source.precision, "prequantised": True}
        if isinstance(self.source, OnnxSource) and model.weights_sha256 == _with_named_constants(
            self.source, self.spec
        ):
            changes["weights_sha256"] = self.source.weights_sha256()
        return model.model_copy(update=changes)

    def _head_as_then(self) -> str:
        if isinstance(self.head, HeadFunction):
            return _of_function(self.head.script, self.example)
        given, layout = self.spec.settings.head, self.head.columns["scores"].parts[0].layout
        if given.grid.strides:  # it had only the shorthand, which reading has written out
            short = {
                "center": None,
                "size": None,
                "format": "cxcywh",
                "strides": given.grid.strides,
            }
            given = given.model_copy(update={"boxes": given.boxes.model_copy(update=short)})
        steps = [
            (key, getattr(given, leaf(key)).model_dump(exclude_defaults=True))
            for key in self.spec.head_steps
        ]
        text = json.dumps([steps, layout == "columns"], default=repr)
        return hashlib.sha256(text.encode()).hexdigest()


def _with_named_constants(source: OnnxSource, spec: Spec) -> str:
    """The third release hashed a file after reading had named the tensors of its Constant nodes."""
    proto = onnx.ModelProto()
    proto.CopyFrom(source.file.proto)
    model = graphs.cut(proto, tensors_read(spec, source.file))
    graphs.widen(model)
    graphs.count_parameters(model.graph)
    return weights_sha256(proto)


def _of_function(script: onnxscript.OnnxFunction[Any, Any], raw: Raw) -> str:
    """Of its whole model's bytes, names and docstring included."""
    proto = script.to_model_proto()
    for value, tensor in zip(proto.graph.input, raw.values(), strict=True):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype)
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, None))
    for value in proto.graph.output:
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
    if all(entry.version < _OPSET_THEN for entry in proto.opset_import if not entry.domain):
        proto = onnx.version_converter.convert_version(proto, _OPSET_THEN)
    model: ir.Model = ir.from_proto(proto)
    common.RemoveUnusedNodesPass()(model)
    model.graph.sort()
    return hashlib.sha256(ir.to_proto(model).SerializeToString()).hexdigest()
