import pytest
import torch

from detc.compiler import testing
from support import zoo
from support.cases import demo, shared
from support.commands import detc
from support.yolos import exported


def test_our_own_file_shows_its_spec_tensors_and_steps():
    shown = detc("inspect", demo().path).out
    for words in (
        "threshold(0.5)",
        "uint8    [1,300,400,3]",
        "proposals.nms",
        "legal for portable",
    ):
        assert words in shown
    steps = detc("inspect", demo().path, "--json").json["steps"]
    assert sum(step["nodes"] for step in steps.values()) == len(demo().compiled.proto.graph.node)
    weights = sum(len(tensor.raw_data) for tensor in demo().compiled.proto.graph.initializer)
    assert sum(step["weight_bytes"] for step in steps.values()) == weights


def test_a_file_is_held_to_its_own_target_unless_another_is_named():
    path = shared("retina", "export.target=onnxruntime").path
    assert "legal for onnxruntime 1.22" in detc("inspect", path).out
    assert "Loop cannot be captured" in detc("inspect", path, "--target", "cuda", status=1).out
    assert "did you mean `tensorrt`" in detc("inspect", path, "--target", "tensort", status=2).err


@pytest.mark.filterwarnings("ignore")
def test_a_stock_export_gets_all_its_blockers_at_once(tmp_path):
    path = tmp_path / "stock.onnx"
    torch.onnx.export(
        zoo.make("mask"), ([torch.rand(3, 75, 100)],), path, dynamo=False, opset_version=17
    )
    found = detc("inspect", path, "--target", "tensorrt_rtx", "--json", status=1).json
    reasons = {blocker["reason"].split()[0]: blocker["nodes"] for blocker in found["blockers"]}
    assert {"NonZero", "NonMaxSuppression", "RoiAlign"} <= set(reasons)
    assert len(reasons["RoiAlign"]) == 4 and found["dynamic"]
    assert "not static" in detc("inspect", path, status=1).out


@pytest.mark.parametrize("length", [0, 1, 100_000])
def test_a_truncated_file(length, tmp_path):
    (path := tmp_path / "cut.onnx").write_bytes(demo().stored.data[:length])
    assert "not an ONNX model, or is cut short" in detc("inspect", path, status=2).err


def test_assert_legal_takes_a_version_as_a_number():
    compiled = shared("ssd", "export.target=cuda", "export.opset=18").compiled
    with pytest.raises(AssertionError, match=r"tensorrt 8\.6 would refuse"):
        testing.assert_legal(compiled, "tensorrt", 8.6)


@pytest.mark.slow
def test_a_fixed_shape_export_is_static_and_a_free_one_names_its_nodes():
    shown = detc("inspect", exported("v8"), "--target", "tensorrt", "--version", "10.3").out
    assert ", static\n" in shown and "legal for tensorrt 10.3" in shown
    assert (
        "no fixed shape\n    at images" in detc("inspect", exported("free axes"), status=None).out
    )
