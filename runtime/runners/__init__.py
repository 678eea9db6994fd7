"""Every runtime behind one interface. A backend that cannot run says so: none falls back."""

import importlib
from typing import Protocol

from detc.runtime.contract import LIMITS_HIT
from detc.runtime.errors import DetcError
from detc.runtime.inputs import Tensors
from detc.runtime.stored import StoredModel

_MODULES = {
    "onnxruntime": "ort",
    "cuda": "ort",
    "openvino": "openvino",
    "tensorrt": "tensorrt",
    "tensorrt_rtx": "tensorrt",
}


class Runner(Protocol):
    def run(self, feeds: Tensors) -> Tensors:
        """The outputs by name. They may be overwritten by the next call."""


def choose_backend(model: StoredModel, backend: str | None) -> str:
    if model.metadata.output_tensors[-1].name != LIMITS_HIT:
        raise DetcError("this copy is for DeepStream, and has no `limits_hit`: use the original")
    backend = backend or model.library or "onnxruntime"
    if backend not in _MODULES:
        raise DetcError(f"there is no backend `{backend}`: choose from {', '.join(_MODULES)}")
    if model.library not in (None, backend):
        raise DetcError(f"this engine runs on `{model.library}`, not on `{backend}`")
    return backend


def open_runner(model: StoredModel, backend: str | None = None, threads: int = 0) -> Runner:
    """`threads` holds a CPU runtime to so many. 0 leaves it all of the machine."""
    backend = choose_backend(model, backend)
    module = importlib.import_module(f"{__name__}.{_MODULES[backend]}")
    runner: Runner = module.start(model, backend, threads)
    return runner
