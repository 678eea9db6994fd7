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
    runs_portable: bool = True
    is_a_target: bool = True
    """Whether models can be written for it alone."""


BACKENDS = {
    "onnxruntime": Backend("ort", "cpu"),
    "cuda": Backend("ort", "gpu"),
    "openvino": Backend("openvino", "cpu"),
    "tensorrt": Backend("tensorrt", "gpu", stands_in_for=("tensorrt_rtx",)),
    "tensorrt_rtx": Backend("tensorrt", "gpu", stands_in_for=("tensorrt",)),
    "webgpu": Backend("webgpu", "gpu", is_a_target=False),
    "qnn": Backend("npu.qualcomm", "npu", runs_portable=False),
    "rknn": Backend("npu.rockchip", "npu", runs_portable=False),
}


# Those with fp16, each by its `Qnn_SocModel_t` in Qualcomm's QnnTypes.h.
QUALCOMM_CHIPS = {
    "SM8450": 36,
    "SM8475": 42,
    "SM8550": 43,
    "SM8650": 57,
    "SM8750": 69,
    "SM8850": 87,
    "SC8380XP": 60,
    "QCS9100": 77,
    "SA8255": 52,
}
# Those that have fp16, and that `rknn-toolkit-lite2` runs on.
ROCKCHIP_CHIPS = ("rk3562", "rk3566", "rk3568", "rk3576", "rk3588")


def device_of(backend: str | None) -> Device | None:
    """None for a model that is written for no backend in particular."""
    return BACKENDS[backend].device if backend in BACKENDS else None


def place_of(backend: str, *, simulated: bool) -> str:
    """Where a model ran, in words."""
    return f"{backend}'s simulator" if simulated else backend


def simulation_note(backend: str) -> str:
    return (
        f"this runs on {place_of(backend, simulated=True)}, so its speed says nothing of a device"
    )
