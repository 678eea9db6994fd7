"""A model repository for Triton Inference Server."""

import json
import re
from importlib.resources import files as package_files
from typing import Any

from google.protobuf import text_format

from detc.compiler.packaging.bundle import Bundle, labels
from detc.runtime.errors import DetcError
from detc.runtime.model.metadata import Metadata, TensorFormat
from detc.runtime.model.stored import StoredModel
from detc.runtime.system.libraries import require

_TYPES = {"uint8": "TYPE_UINT8", "int32": "TYPE_INT32", "float32": "TYPE_FP32"}
_SCHEMA = "tritonclient.grpc.model_config_pb2"
_BASIC_OPTIMIZATIONS = -1
_WAIT_MICROSECONDS = 5_000


def bundle(model: StoredModel, name: str, *, batching: bool = False) -> Bundle:
    if model.metadata.device == "npu":
        raise DetcError("Triton has no backend for an NPU: compile the model for another `target`")
    if model.library == "tensorrt_rtx":
        raise DetcError(
            "Triton loads TensorRT's engines, not TensorRT-RTX's: package the ONNX file, or build "
            "with `--backend tensorrt`"
        )
    if model.metadata.precision == "bf16" and not model.library:
        raise DetcError(
            "Triton runs an ONNX file on ONNX Runtime, which has no bf16 convolutions: compile it "
            "in fp16, or package an engine from `detc build --backend tensorrt`"
        )
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("._") or "model"  # it is part of a URL
    files = {
        f"{name}/config.pbtxt": _text(_config(model, name)),
        f"{name}/labels.txt": labels(model.metadata.class_names),  # Triton's own are for logits
        f"{name}/1/model.{'plan' if model.library else 'onnx'}": model.data,
    }
    if not batching and not model.metadata.controls:
        return Bundle(files)
    if batching and model.metadata.input.batch == 1:
        raise DetcError("`--batching` fills a batch, and this one is 1: compile with more `batch`")
    front = f"{name}_batching" if batching else f"{name}_defaults"
    files[f"{front}/config.pbtxt"] = _text(_front_config(model.metadata, front, name))
    files[f"{front}/1/model.py"] = (package_files(__package__) / "triton_front.py").read_bytes()
    notes = [f"send single pictures to `{front}`"] if batching else []
    if controls := " or ".join(f"`{control}`" for control in model.metadata.controls):
        notes.append(f"a request to `{front}` may leave out {controls}, to get the spec's values")
    return Bundle(files, notes)


def _config(model: StoredModel, name: str) -> Any:
    about = model.metadata
    # The batch is static, so to Triton it is one more dimension and not its own to form.
    config = require(_SCHEMA).ModelConfig(
        name=name,
        platform="tensorrt_plan" if model.library else "onnxruntime_onnx",
        max_batch_size=0,
        input=list(map(_tensor, about.input_tensors)),
        output=list(map(_tensor, about.output_tensors)),
    )
    if about.backend == "onnxruntime":
        config.instance_group.add(kind="KIND_CPU")
    elif not model.library:
        _guard(config.optimization, about)
    return config


def _guard(optimization: Any, about: Metadata) -> None:
    """What detc's own runners set on ONNX Runtime."""
    cuda = optimization.execution_accelerators.gpu_execution_accelerator.add(name="cuda")
    cuda.parameters["use_tf32"] = str(int(about.allows_tf32))
    if about.precision == "int8":
        # Past this level it picks int8 kernels, which 8-bit weights can overflow on a CPU.
        optimization.graph.level = _BASIC_OPTIMIZATIONS


def _front_config(about: Metadata, name: str, behind: str) -> Any:
    return require(_SCHEMA).ModelConfig(
        name=name,
        backend="python",
        max_batch_size=about.input.batch,
        input=[
            _tensor(tensor, first_axis=1) | {"optional": tensor.name in about.controls}
            for tensor in about.input_tensors
        ],
        output=[_tensor(tensor, first_axis=1) for tensor in about.output_tensors],
        dynamic_batching={"max_queue_delay_microseconds": _WAIT_MICROSECONDS},
        instance_group=[{"kind": "KIND_CPU"}],
        parameters={
            "model": {"string_value": behind},
            "defaults": {"string_value": json.dumps(about.controls)},
        },
    )


def _tensor(tensor: TensorFormat, first_axis: int = 0) -> dict[str, Any]:
    dims = tensor.shape[first_axis:]
    return {"name": tensor.name, "data_type": _TYPES[tensor.dtype], "dims": dims}


def _text(config: Any) -> bytes:
    text: str = text_format.MessageToString(config)
    return text.encode()
