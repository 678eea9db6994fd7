"""The runtimes that a compiled model can be written for, and run on."""

from dataclasses import dataclass
from typing import Literal

Device = Literal["cpu", "gpu", "npu"]


@dataclass(frozen=True)
class Backend:
    module: str
    """The one in `runners` that starts it."""
    device: Device
    stands_in_for: tuple[str, ...] = ()
    """The other backends whose models it gets right."""


BACKENDS = {
    "onnxruntime": Backend("ort", "cpu"),
    "cuda": Backend("ort", "gpu"),
    "openvino": Backend("openvino", "cpu"),
    "tensorrt": Backend("tensorrt", "gpu", stands_in_for=("tensorrt_rtx",)),
    "tensorrt_rtx": Backend("tensorrt", "gpu", stands_in_for=("tensorrt",)),
}


def device_of(backend: str | None) -> Device | None:
    """None for a model that is written for no backend in particular."""
    return BACKENDS[backend].device if backend in BACKENDS else None
