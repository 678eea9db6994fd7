"""ONNX Runtime, on the CPU or with its CUDA provider."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

from detc.runtime.errors import DetcError, first_line
from detc.runtime.inputs import Tensors
from detc.runtime.libraries import require
from detc.runtime.stored import StoredModel

_CUDA = "CUDAExecutionProvider"
_ONE_NODE = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Relu(x) }'
_TYPES = {"float": "float32", "double": "float64"}


class CpuRunner:
    def __init__(self, model: bytes, target: str, **settings: object) -> None:
        """`target`: what the model was compiled for. `settings` are ONNX Runtime's own."""
        options = _options(**settings)
        if target != "onnxruntime":
            # Its int8 weights use all 8 bits, which these kernels can overflow: round in float.
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        self._session = _session(model, ["CPUExecutionProvider"], options)
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Tensors) -> Tensors:
        return dict(zip(self._names, self._session.run(None, feeds), strict=True))

    def end_profile(self) -> Path:
        return Path(self._session.end_profiling())


class CudaRunner:
    """Inputs and outputs keep their addresses on the device, so one CUDA graph replays it all."""

    def __init__(self, model: StoredModel) -> None:
        # ONNX Runtime forbids using one CUDA graph from several threads, even in turn.
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(self._start, model).result()

    def run(self, feeds: Tensors) -> Tensors:
        return self._thread.submit(self._run, feeds).result()

    def _start(self, model: StoredModel) -> None:
        ort = require("onnxruntime")
        _require_cuda(ort)
        # TF32 would round an fp32 model past its tolerances.
        options = {"enable_cuda_graph": "1", "prefer_nhwc": "1", "use_tf32": "0"}
        strict = _options()
        strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        self._session = _session(model.data, [(_CUDA, options)], strict)
        self._binding = self._session.io_binding()
        self._inputs = _on_device(ort, self._session.get_inputs())
        self._outputs = _on_device(ort, self._session.get_outputs())
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)

    def _run(self, feeds: Tensors) -> Tensors:
        for name, value in self._inputs.items():
            value.update_inplace(feeds[name])
        self._session.run_with_iobinding(self._binding)
        return {name: value.numpy() for name, value in self._outputs.items()}


def _require_cuda(ort: Any) -> None:
    """With a model of one node, since a real one would first fail for needing the CPU instead."""
    if _CUDA not in ort.get_available_providers():
        raise DetcError(
            "this ONNX Runtime has no CUDA provider: run `pip uninstall onnxruntime`, then "
            "`pip install --force-reinstall --no-deps onnxruntime-gpu`"
        )
    ort.preload_dlls()
    hint = "ONNX Runtime's CUDA provider did not start: check the GPU's driver, CUDA and cuDNN"
    tiny = onnx.parser.parse_model(_ONE_NODE).SerializeToString()
    try:
        started = _session(tiny, [_CUDA], _options()).get_providers()
    except DetcError as error:
        raise DetcError(f"{hint}: {first_line(error.__cause__ or error)}") from error
    if _CUDA not in started:
        raise DetcError(hint)


def start(model: StoredModel, backend: str, threads: int) -> CpuRunner | CudaRunner:
    if backend == "cuda":
        return CudaRunner(model)
    return CpuRunner(model.data, model.metadata.target, intra_op_num_threads=threads)


def _options(**settings: object) -> Any:
    options = require("onnxruntime").SessionOptions()
    for name, value in {"log_severity_level": 4, **settings}.items():
        setattr(options, name, value)
    return options


def _session(model: bytes, providers: list[Any], options: Any) -> Any:
    ort = require("onnxruntime")
    try:
        return ort.InferenceSession(model, options, providers, enable_fallback=False)
    except Exception as error:
        raise DetcError(f"ONNX Runtime cannot load the model: {first_line(error)}") from error


def _on_device(ort: Any, tensors: list[Any]) -> dict[str, Any]:
    def allocate(tensor: Any) -> Any:
        name = tensor.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype(_TYPES.get(name, name)).type
        return ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape, dtype, "cuda", 0)

    return {tensor.name: allocate(tensor) for tensor in tensors}
