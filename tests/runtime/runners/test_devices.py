"""The GPU runners. Each either runs and matches, or must say clearly why it cannot."""

import importlib.util
import sys

import onnxruntime
import pytest
import torch

from detc.runtime import DetcError, Detector
from support import zoo
from support.cases import demo, shared
from support.detrs import detr
from support.yolos import yolo

GPU = torch.cuda.is_available()
USABLE = {
    "cuda": GPU and "CUDAExecutionProvider" in onnxruntime.get_available_providers(),
    "tensorrt": GPU and bool(importlib.util.find_spec("tensorrt")),
    # Its engines load on RTX cards alone.
    "tensorrt_rtx": GPU and "RTX" in torch.cuda.get_device_name(),
}
MODELS = [*((shared, family) for family in zoo.FAMILIES), (detr, "detr"), (yolo, "v8")]


@pytest.mark.parametrize("backend", USABLE)
@pytest.mark.parametrize(("make", "family"), MODELS)
def test_every_family_matches_on_the_device(make, family, backend):
    if not USABLE[backend]:
        pytest.skip(f"needs an NVIDIA GPU that `{backend}` runs on")
    for precision in ("fp32", "fp16"):
        case = make(family, f"export.target={backend}", f"export.precision={precision}")
        case.matches(case.pictures(3), backend=backend)  # the CUDA graph is replayed


@pytest.mark.parametrize("backend", [name for name, usable in USABLE.items() if not usable])
def test_a_backend_that_cannot_run_never_falls_back(backend):
    with pytest.raises(DetcError, match=r"pip install|GPU|cannot load the engine"):
        Detector(demo().path, backend=backend)


def test_a_missing_library_names_its_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(DetcError, match="run `pip install openvino`"):
        Detector(demo().path, backend="openvino")
