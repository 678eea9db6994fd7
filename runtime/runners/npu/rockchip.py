"""Rockchip's NPU: on a board through `rknn-toolkit-lite2`, or in the toolkit's simulator.

It has never been run on a board.
"""

import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from detc.runtime.errors import DetcError
from detc.runtime.model.stored import StoredModel, parse_onnx
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.npu.chain import Chain, no_device
from detc.runtime.runners.npu.rockchip_toolkit import Toolkit
from detc.runtime.runners.options import Options
from detc.runtime.system.libraries import require

Inference = Callable[[list[Any]], list[Any]]

_DEVICE_TREE = Path("/proc/device-tree/compatible")


def start(model: StoredModel, backend: str, options: Options) -> Chain:
    if not options.simulate and not has_a_device():
        raise no_device("Rockchip")
    parts, chip = model.parts(), model.metadata.chip
    assert chip is not None
    inference: Inference
    if options.simulate:
        inference = Toolkit(parts.network, chip, options.python).simulate
    else:
        inference = _Board(model.data if model.library else build(parts.network, chip, options))
    return Chain(parts, _Network(parts.network, inference), options)


def build(network: bytes, chip: str, options: Options) -> bytes:
    return Toolkit(network, chip, options.python).built


def has_a_device() -> bool:
    with suppress(OSError):
        return b"rockchip," in _DEVICE_TREE.read_bytes()
    return False


class _Network:
    """Both of Rockchip's runtimes go by position, and take pictures with their channels last."""

    def __init__(self, network: bytes, inference: Inference) -> None:
        graph, self._inference = parse_onnx(network, "the network").graph, inference
        self._inputs = [port.name for port in graph.input]
        self._shapes = {
            port.name: [side.dim_value for side in port.type.tensor_type.shape.dim]
            for port in graph.output
        }

    def __call__(self, feeds: Tensors) -> Tensors:
        results = self._inference([_channels_last(feeds[name]) for name in self._inputs])
        pairs = zip(self._shapes.items(), results, strict=True)
        return {name: result.reshape(shape) for (name, shape), result in pairs}


def _channels_last(tensor: Any) -> Any:
    return np.ascontiguousarray(tensor.transpose(0, 2, 3, 1)) if tensor.ndim == 4 else tensor


class _Board:
    """Its calls log their errors, and return a status."""

    def __init__(self, built: bytes) -> None:
        self._runtime = require("rknnlite.api").RKNNLite()
        weakref.finalize(self, self._runtime.release)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "network.rknn")).write_bytes(built)
            if self._runtime.load_rknn(str(path)) or self._runtime.init_runtime():
                hint = "is this the model's `chip`, and is librknnrt.so as new as the toolkit?"
                raise DetcError(f"Rockchip's runtime cannot load the network: {hint}")

    def __call__(self, inputs: list[Any]) -> list[Any]:
        results: list[Any] | None = self._runtime.inference(
            inputs=inputs, data_type="float32", data_format="nhwc"
        )
        if results is None:
            raise DetcError("Rockchip's runtime cannot run the network: see its messages above")
        return results
