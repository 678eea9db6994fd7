"""`auto` shows the network a picture of any shape at the scale that its own code would."""

import numpy as np
import pytest
import torch
from torch import nn

from detc.runtime import Detector
from support.cases import Case
from support.commands import detc
from support.pictures import picture
from support.yolos import FRAME, exported, yolo

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


class Squares(nn.Module):
    """It finds only a white square that fills one of its cells."""

    def forward(self, pixels):
        whiteness = nn.functional.avg_pool2d(pixels[:, :1], 8).flatten(2)
        cells = torch.cartesian_prod(*[torch.arange(4.0, 64, 8)] * 2).flip(1).T[None]
        return torch.cat([cells, torch.full_like(cells, 8), whiteness], 1)


def test_a_tall_picture_in_a_wide_frame(here):
    torch.onnx.export(Squares(), torch.zeros(1, 3, 64, 64), here / "net.onnx", dynamo=False)
    text = f"""model {{ onnx = "{here / "net.onnx"}" classes = 1 }}
        input {{ height = 64 width = 128 batch = 2 }}
        preprocess {{ resize(fit = [64, 64]) pad(height = 64, width = 64) }}
        head {{ boxes(format = cxcywh) scores() }}
        postprocess {{ threshold(0.8) nms(iou = 0.5) limit(20) }}"""
    case, tall = Case(None, text=text), np.zeros((256, 128, 3), np.uint8)
    tall[32:64, 32:64] = tall[192:224, 64:96] = 255
    found, wide = Detector(case.path, fit="auto")([tall, tall[:128].repeat(2, axis=1)])
    assert sorted(found.boxes.tolist()) == [[32, 32, 64, 64], [64, 192, 96, 224]]
    assert len(wide) == 2 and not len(Detector(case.path, fit="letterbox")([tall])[0])
    fitting = case.verify([tall]).fitting
    assert (fitting.detections, fitting.found) == (2, 2)


def test_pasted_masks_keep_their_form():
    case = yolo("segment", "postprocess.masks=image", "postprocess.limit=7")
    (found,) = Detector(case.path, fit="auto")([picture(0, *FRAME[::-1])])
    (usual,) = case.detector([picture(0, *FRAME)])
    assert found.masks.shape == (7, *FRAME[::-1]) and found.masks.any()
    assert found.masks.dtype == usual.masks.dtype


@pytest.mark.parametrize(
    ("kind", "options", "line"),
    [
        ("v8", [], "max_height = 1080"),
        ("v8", ["--height", 720, "--width", 1280], "  height = 720"),
        ("segment", [], "  height = 480"),
    ],
)
def test_init_writes_a_frame_of_any_size_where_it_can(kind, options, line, here):
    detc("init", exported(kind), "-o", "m.det", *options)
    text = (here / "m.det").read_text()
    assert line in text and ("DeepStream needs one size" in text) == ("max" in line)
