import pytest

from detc.compiler.analysis import benchmark
from detc.runtime.runners import ort
from detc.runtime.runners.options import Options
from support.cases import DEMO_PICTURES, demo
from support.commands import detc

pytestmark = pytest.mark.slow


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
    assert "`target = openvino` runs faster" in shown.err


def test_the_profile_runs_the_kernels_that_were_timed(monkeypatch):
    """A model for another target must not get ONNX Runtime's int8 kernels in either."""
    sessions, start = [], ort.open_session
    monkeypatch.setattr(
        ort, "open_session", lambda *given: sessions.append(given[2]) or start(*given)
    )
    benchmark.bench(demo().stored, None, None, Options(), warmup=0, runs=1)
    assert [s.get_session_config_entry("session.disable_quant_qdq") for s in sessions] == ["1", "1"]
