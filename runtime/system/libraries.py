"""Imports the optional runtimes."""

import importlib
import os
import shlex
from typing import Any

from detc.runtime.errors import DetcError, first_line

_PACKAGES = {
    "cuda": "cuda-bindings",
    "cv2": "opencv-python-headless",
    "onnx_ir": "onnx-ir",
    "onnxruntime_ep_webgpu": "onnxruntime-ep-webgpu",
    "onnxruntime_qnn": "onnxruntime-qnn",
    "rknnlite": "rknn-toolkit-lite2",
    "ray": "ray[data]",
    "tensorrt_rtx": "tensorrt-rtx",
    "tritonclient": "tritonclient[grpc]",
}


def require(module: str) -> Any:
    # These report usage by default. Running a model is no consent to that.
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    top = module.partition(".")[0]
    package = _PACKAGES.get(top, top)
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and module.startswith(error.name or module):
            raise DetcError(
                f"{package} is not installed: run `pip install {shlex.quote(package)}`"
            ) from error
        raise DetcError(f"{package} does not load: {first_line(error)}") from error
