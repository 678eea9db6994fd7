"""All of torchvision's builders at full width, through the specs that ship and a checkpoint."""

from typing import get_args

import pytest
import torch
from torchvision import models

from detc.compiler.spec.schema import Architecture
from support.calibration import calibrated
from support.cases import Case, shipped
from support.pictures import HEIGHT, WIDTH

pytestmark = pytest.mark.slow


def test_the_schema_names_every_builder():
    assert sorted(get_args(Architecture)) == models.list_models(models.detection)


@pytest.mark.parametrize("architecture", get_args(Architecture))
@pytest.mark.wide(keep="maskrcnn_resnet50_fpn_v2")
def test_builder(architecture, tmp_path):
    options = {"weights": None, "weights_backbone": None, "num_classes": 4}
    settings = [f"input.height={HEIGHT}", f"input.width={WIDTH}", "postprocess.limit=8"]
    if "ssd" not in architecture:
        options |= {"min_size": 96, "max_size": 128}
        settings += ["preprocess.resize.min=96", "preprocess.resize.max=128"]
    if "rcnn" in architecture:
        options |= {"rpn_post_nms_top_n_test": 30, "box_detections_per_img": 8}
        settings += ["proposals.limit=30"]
    model = calibrated(lambda: models.get_model(architecture, **options))
    torch.save(model.state_dict(), weights := tmp_path / "weights.pth")
    text = f'extend "{shipped(architecture).as_posix()}"'
    assert Case(None, f"model.weights={weights}", *settings, text=text).sound().matched >= 8
    weights.unlink()
