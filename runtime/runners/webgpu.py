"""WebGPU, through ONNX Runtime's plugin. It reaches any GPU that has Vulkan, Metal or Direct3D."""

import tempfile
from pathlib import Path
from typing import Any

from detc.runtime.errors import DetcError
from detc.runtime.model.stored import StoredModel, read_onnx
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.options import Options
from detc.runtime.runners.sessions import (
    open_session,
    plugin_devices,
    run_session,
    session_options,
)

_PLUGIN = "onnxruntime_ep_webgpu"
_NO_GPU = "WebGPU finds no GPU: on Linux, install Vulkan's loader and the GPU's Vulkan driver"


class WebGpuRunner:
    def __init__(self, model: StoredModel, options: Options) -> None:
        self._session = _session(model, options)

    def run(self, feeds: Tensors) -> Tensors:
        return run_session(self._session, feeds)


def start(model: StoredModel, backend: str, options: Options) -> WebGpuRunner:
    return WebGpuRunner(model, options)


def count_copies(model: StoredModel, options: Options) -> int:
    """Between the CPU and the GPU, for the nodes that WebGPU has no kernel for."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "placed.onnx")
        _session(model, options, optimized_model_filepath=str(path))
        return sum(node.op_type.startswith("Memcpy") for node in read_onnx(path).graph.node)


def _session(model: StoredModel, options: Options, **settings: object) -> Any:
    if not (devices := plugin_devices(_PLUGIN)):
        raise DetcError(_NO_GPU)
    chosen = session_options(options.threads, **settings)
    # As on any GPU's provider, 8-bit layers then round in float.
    chosen.add_session_config_entry("session.disable_quant_qdq", "1")
    adapter = {"adapterIndex": str(options.device)} if options.device else {}
    # A top-k's indices are int64, and would otherwise go to the CPU to be cast.
    chosen.add_provider_for_devices(devices[:1], {"enableInt64": "1", **adapter})
    try:
        return open_session(model.data, None, chosen)
    except DetcError as error:
        if "adapter" in str(error.__cause__):
            raise DetcError(_NO_GPU) from error
        raise
