"""ONNX Runtime's sessions, on its own providers and on those that come as plugins."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from detc.runtime.errors import DetcError, first_line
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.system.cores import default_threads
from detc.runtime.system.libraries import require

_ONLY_FATAL = 4


def session_options(threads: int = 0, **settings: object) -> Any:
    options = require("onnxruntime").SessionOptions()
    options.intra_op_num_threads = threads or default_threads()
    for name, value in {"log_severity_level": _ONLY_FATAL, **settings}.items():
        setattr(options, name, value)
    return options


def open_session(model: bytes, providers: list[Any] | None, options: Any) -> Any:
    """A plugin's provider is named in the `options` instead."""
    ort = require("onnxruntime")
    with reporting("load"):
        return ort.InferenceSession(model, options, providers, enable_fallback=False)


def run_session(session: Any, feeds: Tensors) -> Tensors:
    with reporting("run"):
        results = session.run(None, feeds)
    return dict(zip((output.name for output in session.get_outputs()), results, strict=True))


@cache
def plugin_devices(package: str) -> list[Any]:
    """A process can register a plugin only once."""
    ort, plugin = require("onnxruntime"), require(package)
    ort.disable_telemetry_events()  # the variable that `require` sets does not reach Windows
    if not any(device.ep_name == plugin.get_ep_name() for device in ort.get_ep_devices()):
        with reporting("load"):
            ort.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """ONNX Runtime's errors have no base class of their own."""
    try:
        yield
    except Exception as error:
        raise DetcError(f"ONNX Runtime cannot {action} the model: {first_line(error)}") from error
