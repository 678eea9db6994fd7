"""`package --for parts`."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from detc.runtime.pictures.inputs import fit_picture, pack
from detc.runtime.runners.ort import CpuRunner
from support.cases import ROOT, demo, shared
from support.commands import detc
from support.yolos import yolo

pytestmark = pytest.mark.usefixtures("here")

ANY_SIZE = ("input.max_height=75", "input.max_width=100")
CASES = {
    "ssd": lambda: shared("ssd"),
    "fcos in fp16": lambda: shared("fcos", "export.precision=fp16"),
    "any size and controls": lambda: shared("retina", *ANY_SIZE, "export.adjustable=[threshold]"),
    "floats as they come": lambda: yolo("v8", "input.dtype=float32", "input.layout=nchw"),
    "masks": lambda: yolo("segment"),
    "onnxruntime": lambda: yolo("pose", "export.target=onnxruntime"),
    "openvino": lambda: yolo("v8", "export.target=openvino", "input.batch=2"),
    "a top-k after the last layer": lambda: yolo("26 end to end"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.wide(keep="ssd|fcos.*|any.*|onnxruntime")
def test_the_parts_in_a_row_give_the_whole_models_answer(name):
    case = CASES[name]()
    said = detc("package", case.path, "--for", "parts", "-o", "parts")
    about = case.stored.metadata
    assert ("better served" in said.err) == (about.device == "cpu")
    fitted = fit_picture(case.pictures(1)[0], about.input, None)
    tensors = pack([fitted], about.input, about.controls)
    whole = case.run(tensors)
    for part in ("before", "network", "after"):
        onnx.checker.check_model(proto := onnx.load(f"parts/{part}.onnx"), full_check=True)
        feeds = {port.name: tensors[port.name] for port in proto.graph.input}
        tensors |= CpuRunner(proto.SerializeToString()).run(feeds)
    assert whole["num_detections"].any()
    for key, theirs in whole.items():
        rows = slice(None) if about.precision == "fp32" else slice(3)  # a CPU rounds at the cuts
        tolerance = 1e-4 if about.precision == "fp32" else 0.1
        np.testing.assert_allclose(tensors[key][:, rows], theirs[:, rows], atol=tolerance)

    network = onnx.load("parts/network.onnx").graph
    assert not {"TopK", "Exp"} & {node.op_type for node in network.node}
    canvases = ["canvas_0", "canvas_1"] if about.input.batch == 2 else ["canvas"]
    assert [port.name for port in network.input] == canvases
    assert {port.type.tensor_type.elem_type for port in network.output} == {onnx.TensorProto.FLOAT}
    assert json.loads(Path("parts/metadata.json").read_text())["class_names"]


def test_a_yolo_is_cut_before_its_branches_are_joined():
    network = onnx.load_from_string(yolo("v8").stored.parts().network).graph
    channels = [port.type.tensor_type.shape.dim[1].dim_value for port in network.output]
    assert sorted(channels) == [5] * 3 + [64] * 3


def test_a_model_without_parts_says_why():
    def refusal(path):
        return detc("package", path, "--for", "parts", "-o", "parts", status=2).err

    assert "no R-CNN" in refusal(demo().path)
    assert "compile it again" in refusal(ROOT / "tests" / "stored" / "803068b-plain.onnx")
