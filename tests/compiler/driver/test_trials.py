"""A file that is called legal loads, runs, and is right on each backend that takes it."""

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from torch import nn

from detc.compiler import testing
from detc.runtime import DetcError, Detector
from detc.runtime.jobs import trial
from support.cases import DEMO_PICTURES, Case, demo
from support.commands import detc
from support.pictures import picture
from support.yolos import FRAME, SIZE, exported, yolo

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

INT8 = ["export.precision=int8", f"export.calibration={DEMO_PICTURES}"]


@pytest.mark.usefixtures("trials")
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_trial_runs_the_model(backend):
    assert trial.failure_of(demo().stored.data, backend) is None
    broken = onnx.load_from_string(demo().stored.data)
    next(node for node in broken.graph.node if node.op_type == "Conv").op_type = "Nonsense"
    assert "cannot load" in trial.failure_of(broken.SerializeToString(), backend)


@pytest.mark.usefixtures("trials")
def test_a_runtime_that_aborts_takes_only_the_child_with_it(monkeypatch, here):
    spec = yolo("v8").spec
    monkeypatch.setattr(trial, "_CHILD", "import os; os.abort()")
    said = detc("compile", spec, status=1).err
    assert "does not run on onnxruntime: it ended the process" in said
    assert not list(here.glob("*.onnx"))


class Pictures(quantization.CalibrationDataReader):
    def __init__(self):
        planes = (picture(seed, SIZE, SIZE).transpose(2, 0, 1)[None] for seed in range(4))
        self._feeds = ({"images": np.float32(own) / 255} for own in planes)

    def get_next(self):
        return next(self._feeds, None)


@pytest.mark.usefixtures("trials")
def test_a_file_that_came_quantised(here):
    """Its boxes reach the second try of NMS straight from a DequantizeLinear."""
    options = {"op_types_to_quantize": ["Conv"], "per_channel": False}
    quantization.quantize_static(exported("v8"), "q.onnx", Pictures(), **options)
    settings = [f"model.onnx={here / 'q.onnx'}", "postprocess.nms.candidates=2400"]
    with pytest.warns(UserWarning, match="quantised already"):
        found = {
            target: Detector(yolo("v8", *settings, f"export.target={target}").path, backend=target)
            for target in ("onnxruntime", "openvino")
        }
    counts = [len(detector([picture(0, *FRAME)])[0]) for detector in found.values()]
    assert counts[1] == pytest.approx(counts[0], rel=0.2) and counts[0] > 10


def test_portable_int8_on_openvino():
    case, pictures = yolo("v8", *INT8), [picture(seed, *FRAME) for seed in range(3)]
    ours, theirs = Detector(case.path, backend="openvino")(pictures), case.detector(pictures)
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one.scores[:5], other.scores[:5], atol=0.03)
        assert len(one) >= 5


@pytest.mark.parametrize(
    ("target", "backend"),
    [("onnxruntime", "openvino"), ("openvino", "cuda"), ("tensorrt", "openvino")],
)
def test_another_targets_backend_is_refused(target, backend):
    path = yolo("v8", f"export.target={target}").path
    with pytest.raises(DetcError, match=f"compiled for {target}.*`target = {backend}`"):
        Detector(path, backend=backend)
    assert len(Detector(path)([picture(0, *FRAME)])[0])


class TwoLevels(nn.Module):
    """For a batch of 2 only. Its second level is a single cell."""

    def __init__(self):
        super().__init__()
        self.stem, self.top = nn.Conv2d(3, 8, 4, 4), nn.Conv2d(8, 8, 32, 32)
        self.middle = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1), nn.Mish(), nn.Conv2d(8, 8, 3, 1, 1))
        self.up = nn.Sequential(nn.ConvTranspose2d(8, 8, 1), nn.Hardswish())
        self.boxes, self.scores = nn.Conv2d(8, 4, 3, 1, 1), nn.Conv2d(8, 2, 3, 1, 1)

    def forward(self, pixels):
        fine = self.up(self.middle(self.stem(pixels).relu()))
        levels = (fine, self.top(fine).relu())
        return tuple(
            torch.cat([self._rows(head(level)) for level in levels], 1)
            for head in (self.boxes, self.scores)
        )

    def _rows(self, planes):
        return planes.permute(0, 2, 3, 1).reshape(2, -1, planes.shape[1])


def two_levels(folder, *settings):
    torch.manual_seed(0)
    example, path = torch.zeros(2, 3, 128, 128), folder / "net.onnx"
    torch.onnx.export(TwoLevels().eval(), example, path, dynamo=False, opset_version=18)
    text = f"""model {{ onnx = "{path}" classes = 2 }}
        input {{ height = 128 width = 128 batch = 2 }}
        head {{
          grid(strides = [4, 128])
          boxes(0, top_left = (cell - lt) * stride, bottom_right = (cell + 1 + rb) * stride)
          scores(1, function = sigmoid)
        }}
        postprocess {{ threshold(0.3) nms(iou = 0.5) limit(20) }}"""
    return Case(None, *settings, text=text)


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
def test_a_level_of_one_cell_in_a_batch(target, here):
    case = two_levels(here, f"export.target={target}")
    assert case.verify(backend=target).matched == 40


def test_int8_of_a_network_with_a_fixed_batch(here):
    case = two_levels(here, "export.target=onnxruntime", "export.early_layers=int8", *INT8)
    assert "QuantizeLinear" in case.ops
    assert [len(found) for found in case.detector(case.pictures())] == [20, 20]


def test_bf16_keeps_in_float_what_tensorrt_lacks(here):
    case = two_levels(here, "export.target=tensorrt_rtx", "export.precision=bf16")
    assert {"ConvTranspose", "HardSwish"} <= case.ops
    testing.assert_builds(case.compiled, "tensorrt_rtx")
    said = detc("package", case.path, "--for", "triton", "-o", "models", status=2).err
    assert "no bf16 convolutions" in said
