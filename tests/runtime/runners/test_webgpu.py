"""On Mesa's adapter, which computes on the CPU."""

import pytest

from support.cases import DEMO_PICTURES, demo
from support.commands import detc
from support.hosts import installed
from support.yolos import yolo

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def software_adapter(monkeypatch):
    pytest.importorskip("onnxruntime_ep_webgpu")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(installed("vulkan/share/vulkan/icd.d/lvp_icd.*")))
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")


@pytest.mark.wide
def test_the_demo_verifies():
    assert demo().matches(DEMO_PICTURES, backend="webgpu").verdict == "verified"


def test_a_yolo_matches_and_stays_on_the_device():
    case = yolo("v8")
    assert case.matches(backend="webgpu").backend == "webgpu"
    timing = ["--runs", 1, "--warmup", 0, "--json"]
    assert detc("bench", case.path, "--backend", "webgpu", *timing).json["copies"] == 0


def test_a_model_for_another_target_is_refused():
    path = yolo("v8", "export.target=onnxruntime").path
    said = detc("bench", path, "--backend", "webgpu", status=2).err
    assert said.rstrip().endswith("compile it with `target = portable`")
