"""A model repository for Triton Inference Server."""

import re
from typing import Any

from google.protobuf import text_format

from detc.compiler.packaging.bundle import Bundle, labels
from detc.runtime.errors import DetcError
from detc.runtime.libraries import require
from detc.runtime.metadata import TensorFormat
from detc.runtime.stored import StoredModel

_TYPES = {"uint8": "TYPE_UINT8", "int32": "TYPE_INT32", "float32": "TYPE_FP32"}


def bundle(model: StoredModel, name: str) -> Bundle:
    if model.library == "tensorrt_rtx":
        raise DetcError(
            "Triton loads TensorRT's engines, not TensorRT-RTX's: package the ONNX file, or build "
            "with `--backend tensorrt`"
        )
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("._") or "model"  # it is part of a URL
    platform, file = ("tensorrt_plan", "plan") if model.library else ("onnxruntime_onnx", "onnx")
    about, schema = model.metadata, require("tritonclient.grpc.model_config_pb2")
    # The batch is static, so to Triton it is one more dimension and not its own to form.
    config = schema.ModelConfig(
        name=name,
        platform=platform,
        max_batch_size=0,
        input=list(map(_tensor, about.input_tensors)),
        output=list(map(_tensor, about.output_tensors)),
    )
    if about.target == "onnxruntime":
        config.instance_group.add(kind="KIND_CPU")
    files = {
        f"{name}/config.pbtxt": text_format.MessageToString(config).encode(),
        f"{name}/labels.txt": labels(about.class_names),  # for clients: Triton's own are for logits
        f"{name}/1/model.{file}": model.data,
    }
    return Bundle(files)


def _tensor(tensor: TensorFormat) -> dict[str, Any]:
    return {"name": tensor.name, "data_type": _TYPES[tensor.dtype], "dims": tensor.shape}
