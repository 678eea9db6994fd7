"""ONNX Runtime, on the CPU or with its CUDA provider."""

import threading
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from numpy.typing import NDArray

from detc.runtime.errors import DetcError, first_line
from detc.runtime.model.contract import COUNT, MASKS
from detc.runtime.model.metadata import Metadata
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.results.detections import canonical
from detc.runtime.runners.options import Options
from detc.runtime.runners.sessions import open_session, reporting, run_session, session_options
from detc.runtime.runners.threaded import OnItsOwnThread
from detc.runtime.system.cores import usable_cores
from detc.runtime.system.libraries import require

_CUDA = "CUDAExecutionProvider"
_ONE_CONVOLUTION = """
<ir_version: 8, opset_import: ["": 17]>
g (float[1,1,2,2] x) => (float[1,1,2,2] y) <float[1,1,1,1] w = {2}> { y = Conv(x, w) }
"""
_INSTALL = (
    "run `pip uninstall onnxruntime onnxruntime-gpu`, then "
    "`pip install 'onnxruntime-gpu[cuda,cudnn]'`"
)
_FIRST_ROWS = """
<ir_version: 8, opset_import: ["": 17]>
g ({type}[B,K,H,W] masks, int64[1] end) => ({type}[B,N,H,W] rows)
<int64[1] start = {{0}}, int64[1] axis = {{1}}>
{{ rows = Slice(masks, start, end, axis) }}
"""
_TYPES = {"float": "float32", "double": "float64"}


class CpuRunner:
    def __init__(
        self, model: bytes, about: Metadata | None = None, threads: int = 0, **settings: object
    ) -> None:
        """`about` is a compiled model's. `settings` are ONNX Runtime's own."""
        options = session_options(threads, **settings)
        if about is None or about.backend != "onnxruntime":
            # Its int8 weights use all 8 bits, which these kernels can overflow: round in float.
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        elif about.prequantised:
            # So may another tool's weights. This takes wider kernels on the CPUs that need them.
            options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = open_session(model, ["CPUExecutionProvider"], options)

    def run(self, feeds: Tensors) -> Tensors:
        return run_session(self._session, feeds)

    def end_profile(self) -> Path:
        return Path(self._session.end_profiling())


class CudaRunner:
    """Inputs and outputs keep their addresses on the device, so one CUDA graph replays it all."""

    def __init__(self, model: StoredModel, options: Options) -> None:
        self._busy = threading.Lock()
        # Any other use of a card would spoil the capture, which the first run makes.
        with _STARTING, ExitStack() as others:
            for runner in list(_ON_CARDS):
                others.enter_context(runner._busy)
            self._load(model, options)
            self.run({t.name: np.zeros(t.shape, _dtype(t)) for t in self._session.get_inputs()})
            _ON_CARDS.add(self)

    def run(self, feeds: Tensors) -> Tensors:
        with self._busy, reporting("run"):
            return self._run(feeds)

    def _load(self, model: StoredModel, options: Options) -> None:
        ort, card = require("onnxruntime"), {"device_id": str(options.device)}
        _require_cuda(ort, card)
        # Without TF32, the provider also keeps fp16 convolutions off the tensor cores.
        tf32 = str(int(options.tf32 or model.metadata.allows_tf32))
        settings = card | {"enable_cuda_graph": "1", "prefer_nhwc": "1", "use_tf32": tf32}
        strict = session_options()
        strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        # Weights' DequantizeLinear nodes are then folded. It has no kernel for those of biases.
        strict.add_session_config_entry("session.disable_quant_qdq", "1")
        self._session = open_session(model.data, [(_CUDA, settings)], strict)
        self._first_rows = None
        if options.live_rows_only and model.metadata.pastes_masks:
            self._first_rows = FirstRows(model.metadata, (_CUDA, card))
        self._binding = self._session.io_binding()
        self._inputs = _on_device(ort, self._session.get_inputs(), options.device)
        self._outputs = _on_device(ort, self._session.get_outputs(), options.device)
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)

    def _run(self, feeds: Tensors) -> Tensors:
        for name, value in self._inputs.items():
            value.update_inplace(feeds[name])
        self._session.run_with_iobinding(self._binding)
        if self._first_rows is None:
            return {name: value.numpy() for name, value in self._outputs.items()}
        small = {name: value.numpy() for name, value in self._outputs.items() if name != MASKS}
        most = int(canonical(small)[COUNT].max())
        return small | {MASKS: self._first_rows(self._outputs[MASKS], most)}


_STARTING = threading.Lock()
_ON_CARDS: weakref.WeakSet[CudaRunner] = weakref.WeakSet()


class FirstRows:
    """Fetches the first masks of each picture. ONNX Runtime copies only whole tensors."""

    def __init__(self, about: Metadata, provider: object) -> None:
        masks = next(tensor for tensor in about.output_tensors if tensor.name == MASKS)
        text = _FIRST_ROWS.format(type="uint8" if masks.dtype == "uint8" else "float")
        model = onnx.parser.parse_model(text).SerializeToString()
        self._session = open_session(model, [provider], session_options())

    def __call__(self, masks: Any, count: int) -> NDArray[Any]:
        end = np.array([max(count, 1)], np.int64)
        rows: NDArray[Any] = self._session.run(None, {"masks": masks, "end": end})[0]
        return rows


def _require_cuda(ort: Any, card: dict[str, str]) -> None:
    """Runs one convolution, since cuDNN is loaded only when the first one runs.

    A real model would not do: it would first fail for needing the CPU instead.
    """
    if _CUDA not in ort.get_available_providers():
        raise DetcError(f"this ONNX Runtime has no CUDA provider: {_INSTALL}")
    ort.preload_dlls()
    hint = "ONNX Runtime's CUDA provider did not start: check the GPU's driver, CUDA and cuDNN"
    tiny = onnx.parser.parse_model(_ONE_CONVOLUTION).SerializeToString()
    try:
        session = open_session(tiny, [(_CUDA, card)], session_options())
        with reporting("run"):
            session.run(None, {"x": np.ones((1, 1, 2, 2), np.float32)})
    except DetcError as error:
        raise DetcError(f"{hint}: {first_line(error.__cause__ or error)}") from error
    if _CUDA not in session.get_providers():
        raise DetcError(hint)


def start(model: StoredModel, backend: str, options: Options) -> CpuRunner | OnItsOwnThread:
    if backend == "cuda":
        return OnItsOwnThread(lambda: CudaRunner(model, options).run)
    threads = options.threads
    if options.lanes > 1:  # it counts only one caller among its threads
        threads = (threads or usable_cores()) - (options.lanes - 1)
    return CpuRunner(model.data, model.metadata, threads)


def _on_device(ort: Any, tensors: list[Any], device: int) -> dict[str, Any]:
    allocate = ort.OrtValue.ortvalue_from_shape_and_type
    return {t.name: allocate(t.shape, _dtype(t), "cuda", device) for t in tensors}


def _dtype(tensor: Any) -> Any:
    name = tensor.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype(_TYPES.get(name, name)).type
