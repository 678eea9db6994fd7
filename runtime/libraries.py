"""Imports the optional runtimes."""

import importlib
import os
from typing import Any

from detc.runtime.errors import DetcError, first_line

_PACKAGES = {
    "tensorrt_rtx": "tensorrt-rtx",
    "cuda.bindings.runtime": "cuda-bindings",
    "pycocotools.mask": "pycocotools",
}


def require(module: str) -> Any:
    # Both report usage as they are imported. Running a model is no consent to that.
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    package = _PACKAGES.get(module, module)
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and module.startswith(error.name or module):
            raise DetcError(f"{package} is not installed: run `pip install {package}`") from error
        raise DetcError(f"{package} does not load: {first_line(error)}") from error
