import pytest

from support.cases import DEMO_PICTURES, demo
from support.commands import detc


@pytest.mark.parametrize("target", ["portable", "onnxruntime"])
def test_reports_every_figure_and_step(target):
    path = demo(f"export.target={target}").path
    found = detc("bench", path, "--image", DEMO_PICTURES / "few.jpg", "--runs", 3, "--json").json
    assert (found["runs"], found["detections"]) == (3, 5)
    assert 0 < found["median_ms"] <= found["p99_ms"] and found["peak_memory_mb"] > 0
    steps = set(detc("inspect", path, "--json").json["steps"])
    assert {"model.backbone", "proposals.nms", "model.mask_head"} <= set(found["steps_ms"]) <= steps


def test_another_backend_on_noise():
    shown = detc("bench", demo().path, "--backend", "openvino", "--runs", 2)
    assert "2 runs on openvino" in shown.out and "noise" in shown.err
