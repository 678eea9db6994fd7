"""Qualcomm's HTP, through ONNX Runtime's QNN provider. On x86 that library is an emulator.

It has never been run on a device.
"""

import ctypes
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from detc.runtime.errors import DetcError, EngineError, first_line
from detc.runtime.model.backends import QUALCOMM_CHIPS
from detc.runtime.model.stored import StoredModel
from detc.runtime.runners.npu.chain import Chain, no_device
from detc.runtime.runners.options import Options
from detc.runtime.runners.sessions import (
    open_session,
    plugin_devices,
    run_session,
    session_options,
)
from detc.runtime.system.libraries import require

_PLUGIN = "onnxruntime_qnn"


def start(model: StoredModel, backend: str, options: Options) -> Chain:
    if options.simulate and has_a_device():
        raise DetcError("Qualcomm's simulator is for x86, and this machine has the NPU itself")
    if not options.simulate and not has_a_device():
        raise no_device("Qualcomm")
    parts = model.parts()
    session = _session(model.data if model.library else parts.network, model.metadata.chip)
    return Chain(parts, partial(run_session, session), options)


def build(network: bytes, chip: str, options: Options) -> bytes:
    """An ONNX file of one EPContext node, which holds the HTP's context binary."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "built.onnx")
        saving = {"enable": "1", "embed_mode": "1", "file_path": str(path)}
        _session(network, chip, {f"ep.context_{key}": value for key, value in saving.items()})
        return path.read_bytes()


def has_a_device() -> bool:
    """The Arm library has no emulator, and Linux does not always list the NPU."""
    npu = require("onnxruntime").OrtHardwareDeviceType.NPU
    is_listed = any(each.device.type == npu for each in plugin_devices(_PLUGIN))
    return is_listed or platform.machine().lower() in ("aarch64", "arm64")


def _session(network: bytes, chip: str | None, entries: dict[str, str] | None = None) -> Any:
    assert chip is not None
    options, devices = session_options(), plugin_devices(_PLUGIN)
    if not devices:
        raise DetcError("ONNX Runtime's QNN provider finds no device")
    for key, value in {"session.disable_cpu_ep_fallback": "1", **(entries or {})}.items():
        options.add_session_config_entry(key, value)
    npu = require("onnxruntime").OrtHardwareDeviceType.NPU
    settings = {
        "backend_path": require(_PLUGIN).get_qnn_htp_path(),
        "soc_model": str(QUALCOMM_CHIPS[chip]),
        "enable_htp_fp16_precision": "1",
        "offload_graph_io_quantization": "0",  # it would be left to the CPU
    }
    options.add_provider_for_devices([max(devices, key=lambda d: d.device.type == npu)], settings)
    try:
        with _without_its_greeting():
            return open_session(network, None, options)
    except DetcError as error:
        reason = first_line(error.__cause__ or error)
        raise EngineError(f"qnn refused the network: {reason}") from error


@contextmanager
def _without_its_greeting() -> Iterator[None]:
    """The emulator prints a line to the standard output, which would spoil `--json`."""
    if sys.platform != "linux" or has_a_device():
        yield
        return
    kept = os.dup(1)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
