"""Every runtime behind one interface. A backend that cannot run says so: none falls back."""

import importlib
from types import ModuleType
from typing import Protocol

from detc.runtime.errors import DetcError
from detc.runtime.model import engines
from detc.runtime.model.backends import BACKENDS, device_of
from detc.runtime.model.contract import LIMITS_HIT
from detc.runtime.model.metadata import Metadata
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.options import Options
from detc.runtime.system.progress import announce


class Runner(Protocol):
    def run(self, feeds: Tensors) -> Tensors:
        """The outputs by name. They may be overwritten by the next call."""


def choose_backend(model: StoredModel, backend: str | None, *, simulate: bool = False) -> str:
    about = model.metadata
    if about.output_tensors[-1].name != LIMITS_HIT:
        raise DetcError("this copy is for DeepStream, and has no `limits_hit`: use the original")
    if simulate and about.device != "npu":
        raise DetcError(f"only an NPU is simulated, and this model's target is {about.target}")
    is_bf16 = about.precision == "bf16"
    cpu = "openvino" if is_bf16 else "onnxruntime"  # the one that has its convolutions
    backend = backend or model.library or (about.backend if simulate else None) or cpu
    if backend not in BACKENDS:
        raise DetcError(f"there is no backend `{backend}`: choose from {', '.join(BACKENDS)}")
    if is_bf16 and BACKENDS[backend].module in ("ort", "webgpu"):
        raise DetcError("ONNX Runtime has no bf16 convolutions: use `openvino`, or build an engine")
    if model.library not in (None, backend):
        raise DetcError(f"this engine runs on `{model.library}`, not on `{backend}`")
    if simulate and backend != about.backend:
        raise DetcError(f"this model's simulator is that of `{about.backend}`, not `{backend}`")
    if backend not in (cpu, model.library):
        _require_suited(about, backend)
    return backend


def _require_suited(about: Metadata, name: str) -> None:
    backend = BACKENDS[name]
    written_for = [name, *backend.stands_in_for, *([None] if backend.runs_portable else [])]
    if about.backend not in written_for:
        targets = [name] * backend.is_a_target + ["portable"] * backend.runs_portable
        ways = ", or with ".join(f"`target = {target}`" for target in targets)
        raise DetcError(
            f"this model was compiled for {about.target}, and `{name}` may get it wrong: "
            f"compile it with {ways}"
        )


def open_runner(
    model: StoredModel, backend: str | None = None, options: Options | None = None
) -> Runner:
    options = options or Options()
    backend = choose_backend(model, backend, simulate=options.simulate)
    if type(options.device) is not int or options.device < 0:
        raise DetcError(f"`device` is a GPU's number, from 0, not {options.device!r}")
    if options.device and (device := BACKENDS[backend].device) != "gpu":
        raise DetcError(
            f"`device` chooses a GPU, and the backend `{backend}` runs on the {device.upper()}"
        )
    if options.tf32 and model.library:
        raise DetcError("an engine's arithmetic is fixed: for TF32, use `detc build --tf32`")
    runner: Runner = _module_of(backend).start(model, backend, options)
    return runner


def build(
    model: StoredModel, backend: str | None = None, options: Options | None = None
) -> StoredModel:
    """An engine, or for an NPU the model with its network compiled."""
    options, about = options or Options(), model.metadata
    if "npu" not in (about.device, device_of(backend)):
        return engines.build_from(model, backend, tf32=options.tf32)
    backend = backend or about.target
    if device_of(backend) != "npu":
        raise DetcError(f"this model is built by `{about.backend}`, not by `{backend}`")
    _require_suited(about, backend)
    announce(f"Building the network for {about.chip}")
    parts = model.parts()
    built = _module_of(backend).build(parts.network, about.chip, options)
    return StoredModel(built, about, backend, parts)


def _module_of(backend: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{BACKENDS[backend].module}")
