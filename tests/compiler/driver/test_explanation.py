import numpy as np
import onnx
import pytest

from detc.runtime import Detector
from support.cases import DEMO, DEMO_PICTURES, demo
from support.commands import detc

EXPLAIN = ("explain", DEMO, "--trust-code")


def test_explain_gives_each_values_origin_and_each_steps_shapes():
    found = detc(*EXPLAIN, "--set", "postprocess.limit=7", "--json").json
    origins = {key: (item["value"], item["origin"]) for key, item in found["settings"].items()}
    assert origins["postprocess.limit.n"] == (7, "--set")
    assert origins["postprocess.threshold.score"][1].startswith(f"{DEMO}:")
    assert origins["preprocess.resize.min"] == (240, "the model")
    assert origins["postprocess.nms.rounds"] == (32, "detc's default")
    assert found["steps"]["preprocess.pad"] == [[1, 3, 256, 320]]
    assert found["steps"]["postprocess.masks"][0] == [1, 7, 28, 28]
    assert "[200,32,7,7]" in detc(*EXPLAIN).out


def test_explain_prints_the_program_and_the_passes():
    shown = detc(*EXPLAIN, "--set", "postprocess.limit=7").out
    assert f"Threshold(score = 0.5)  # {DEMO}:" in shown and "fuse norms > inline > fold" in shown
    steps = {step["name"]: step for step in detc(*EXPLAIN, "--json").json["program"]}
    assert steps["preprocess.resize"]["values"]["rule"] == {
        "kind": "Scale",
        "short": 240,
        "long": 320,
        "rounding": "down",
        "multiple": 1,
    }
    assert (steps["postprocess.limit"]["values"], steps["postprocess.limit"]["place"]) == (
        {"n": 40},
        None,
    )


@pytest.mark.parametrize("settings", [[], ["export.precision=fp16", "export.target=onnxruntime"]])
@pytest.mark.wide(keep="settings1")
def test_the_graph_of_calls_is_the_fp32_model(settings, here):
    overrides = [word for setting in settings for word in ("--set", setting)]
    found = detc(*EXPLAIN, *overrides, "--graph", "steps.onnx", "--json").json
    calls = [node.op_type for node in onnx.load("steps.onnx").graph.node]
    assert calls == [step["name"] for step in found["program"]]
    pictures = sorted(DEMO_PICTURES.iterdir())
    for ours, theirs in zip(
        Detector("steps.onnx")(pictures), demo().detector(pictures), strict=True
    ):
        assert ours.names == theirs.names != []
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1e-3)
        np.testing.assert_allclose(ours.masks, theirs.masks, atol=1e-4)


def test_the_graph_is_written_even_if_the_target_refuses_it(here):
    detc(*EXPLAIN, "--set", "export.forbid=[TopK]", "--graph", "steps.onnx", status=1)
    assert onnx.load("steps.onnx").functions
    assert "is an input" in detc(*EXPLAIN, "--graph", DEMO, status=2).err


@pytest.mark.parametrize(
    "model",
    [
        'model { factory = "os:mkdir" arguments(path = "mark") }',
        'model { weights = "whole.pt" trust_pickle = true }',
        'model { onnx = "net.onnx" classes = 1 } head { function = "own.py:read" }'
        " postprocess { threshold(0.5) nms(iou = 0.5) limit(9) }",
    ],
)
def test_it_runs_no_code_unless_it_is_asked_to(model, here):
    for name in ("whole.pt", "net.onnx", "own.py"):
        (here / name).touch()
    (here / "a.det").write_text(f"{model} input {{ height = 64 width = 64 }}")
    assert "`--trust-code`" in detc("explain", "a.det", status=2).err
    assert not (here / "mark").exists()
