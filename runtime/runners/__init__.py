"""Every runtime behind one interface. A backend that cannot run says so: none falls back."""

import importlib
from typing import Protocol

from detc.runtime.errors import DetcError
from detc.runtime.model.contract import LIMITS_HIT
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.options import Options

ON_GPU = ("cuda", "tensorrt", "tensorrt_rtx")

_MODULES = {
    "onnxruntime": "ort",
    "cuda": "ort",
    "openvino": "openvino",
    "tensorrt": "tensorrt",
    "tensorrt_rtx": "tensorrt",
}
_TENSORRTS = ("tensorrt", "tensorrt_rtx")
# ONNX Runtime's CPU runs a model of any target, and any backend runs a `portable` one.
_BACKENDS_OF = {
    "onnxruntime": (),
    "cuda": ("cuda",),
    "openvino": ("openvino",),
    **dict.fromkeys(_TENSORRTS, _TENSORRTS),
}


class Runner(Protocol):
    def run(self, feeds: Tensors) -> Tensors:
        """The outputs by name. They may be overwritten by the next call."""


def choose_backend(model: StoredModel, backend: str | None) -> str:
    if model.metadata.output_tensors[-1].name != LIMITS_HIT:
        raise DetcError("this copy is for DeepStream, and has no `limits_hit`: use the original")
    target, is_bf16 = model.metadata.target, model.metadata.precision == "bf16"
    cpu = "openvino" if is_bf16 else "onnxruntime"  # the one that has its convolutions
    backend = backend or model.library or cpu
    if is_bf16 and _MODULES.get(backend) == "ort":
        raise DetcError("ONNX Runtime has no bf16 convolutions: use `openvino`, or build an engine")
    if backend not in _MODULES:
        raise DetcError(f"there is no backend `{backend}`: choose from {', '.join(_MODULES)}")
    if model.library not in (None, backend):
        raise DetcError(f"this engine runs on `{model.library}`, not on `{backend}`")
    if backend not in (cpu, model.library, *_BACKENDS_OF.get(target, _MODULES)):
        raise DetcError(
            f"this model was compiled for {target}, and `{backend}` may get it wrong: compile it "
            f"with `target = {backend}`, or with `target = portable`"
        )
    return backend


def open_runner(
    model: StoredModel, backend: str | None = None, options: Options | None = None
) -> Runner:
    backend, options = choose_backend(model, backend), options or Options()
    if type(options.device) is not int or options.device < 0:
        raise DetcError(f"`device` is a GPU's number, from 0, not {options.device!r}")
    if options.device and backend not in ON_GPU:
        raise DetcError(f"`device` chooses a GPU, and the backend `{backend}` runs on the CPU")
    if options.tf32 and model.library:
        raise DetcError("an engine's arithmetic is fixed: for TF32, use `detc build --tf32`")
    module = importlib.import_module(f"{__name__}.{_MODULES[backend]}")
    runner: Runner = module.start(model, backend, options)
    return runner
