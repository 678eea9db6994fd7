"""Every runtime behind one interface. A backend that cannot run says so: none falls back."""

import importlib
from typing import Protocol

from detc.runtime.errors import DetcError
from detc.runtime.model.backends import BACKENDS, device_of
from detc.runtime.model.contract import LIMITS_HIT
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.options import Options


class Runner(Protocol):
    def run(self, feeds: Tensors) -> Tensors:
        """The outputs by name. They may be overwritten by the next call."""


def choose_backend(model: StoredModel, backend: str | None) -> str:
    if model.metadata.output_tensors[-1].name != LIMITS_HIT:
        raise DetcError("this copy is for DeepStream, and has no `limits_hit`: use the original")
    about = model.metadata
    is_bf16 = about.precision == "bf16"
    cpu = "openvino" if is_bf16 else "onnxruntime"  # the one that has its convolutions
    backend = backend or model.library or cpu
    if backend not in BACKENDS:
        raise DetcError(f"there is no backend `{backend}`: choose from {', '.join(BACKENDS)}")
    if is_bf16 and BACKENDS[backend].module == "ort":
        raise DetcError("ONNX Runtime has no bf16 convolutions: use `openvino`, or build an engine")
    if model.library not in (None, backend):
        raise DetcError(f"this engine runs on `{model.library}`, not on `{backend}`")
    # The CPU runs a model of any target, and any backend runs a portable one.
    suits = about.backend in (None, backend, *BACKENDS[backend].stands_in_for)
    if not suits and backend not in (cpu, model.library):
        raise DetcError(
            f"this model was compiled for {about.target}, and `{backend}` may get it wrong: "
            f"compile it with `target = {backend}`, or with `target = portable`"
        )
    return backend


def open_runner(
    model: StoredModel, backend: str | None = None, options: Options | None = None
) -> Runner:
    backend, options = choose_backend(model, backend), options or Options()
    if type(options.device) is not int or options.device < 0:
        raise DetcError(f"`device` is a GPU's number, from 0, not {options.device!r}")
    if options.device and device_of(backend) != "gpu":
        raise DetcError(f"`device` chooses a GPU, and the backend `{backend}` runs on the CPU")
    if options.tf32 and model.library:
        raise DetcError("an engine's arithmetic is fixed: for TF32, use `detc build --tf32`")
    module = importlib.import_module(f"{__name__}.{BACKENDS[backend].module}")
    runner: Runner = module.start(model, backend, options)
    return runner
