"""RF-DETR's masks, a plane for each query, from transformers and from an ONNX file."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from detc.compiler import SpecError, compile, testing, verify
from detc.compiler.driver.checking import read_spec
from detc.runtime import Detector
from support.commands import detc
from support.detrs import detr, saved
from support.pictures import HEIGHT, WIDTH, picture

pytestmark = pytest.mark.slow


def loaded():
    model = transformers.RfDetrForInstanceSegmentation.from_pretrained(saved("rf_detr_seg"))
    return model, transformers.AutoImageProcessor.from_pretrained(saved("rf_detr_seg"))


@torch.no_grad()
def require_the_librarys_masks(found, pixels):
    model, processor = loaded()
    (theirs,) = processor.post_process_instance_segmentation(
        model(**processor(pixels, return_tensors="pt")),
        target_sizes=[pixels.shape[:2]],
        return_binary_maps=True,
    )
    found = found[(found.masks > 0.5).any(axis=(1, 2))]  # it drops the empty ones
    scores = [segment["score"] for segment in theirs["segments_info"]]
    np.testing.assert_allclose(found.scores, scores, atol=1e-4)
    assert len(found) > 3 and ((found.masks > 0.5) != theirs["segmentation"].numpy()).mean() < 1e-4
    x1, y1, x2, y2 = found.boxes[0].clip(0).round().astype(int)
    assert (found.masks[0, y1:y2, x1:x2] > 0.5).sum() < (found.masks[0] > 0.5).sum()


def test_from_transformers_they_are_not_cut_to_their_boxes():
    case = detr("rf_detr_seg")
    require_the_librarys_masks(case.detector([picture(0)])[0], picture(0))
    report = case.matches()
    assert report.verdict == "verified" and 0 < report.worst.mask < 1e-3
    assert (
        compile(case.spec, overrides=["postprocess.masks=off"]).proto.graph.output[4].name
        == "limits_hit"
    )


@pytest.mark.wide
@pytest.mark.parametrize(
    "settings",
    [["postprocess.masks=box"], ["preprocess.crop.left=20", "postprocess.masks.threshold=0.5"]],
)
def test_in_other_forms(settings):
    detr("rf_detr_seg", *settings).sound()


def test_a_model_without_masks_has_no_such_step():
    with pytest.raises(SpecError, match="gives no masks"):
        compile(detr("detr").spec, overrides=["postprocess.masks=image"])


class AsItsAuthorsExportIt(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = loaded()[0]

    def forward(self, pixels):
        found = self.model(pixels)
        return found.pred_boxes, found.logits, found.pred_masks


def test_from_an_onnx_file(here):
    names = {"input_names": ["input"], "output_names": ["dets", "labels", "masks"]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module, example = AsItsAuthorsExportIt().eval(), (torch.zeros(1, 3, 64, 64),)
        torch.onnx.export(module, example, "net.onnx", opset_version=18, verbose=False, **names)
    detc("init", "net.onnx", "-o", "net.det", "--height", HEIGHT, "--width", WIDTH)
    assert read_spec("net.det").settings.head.masks.output == "masks", Path("net.det").read_text()
    compiled = compile("net.det", overrides=["postprocess.top=20", "verify.description=trusted"])
    require_the_librarys_masks(Detector(compiled)([picture(0)])[0], picture(0))
    testing.assert_static(compiled)
    assert verify(compiled, images=[picture(0), picture(1)]).verdict == "faithful"
    with pytest.raises(SpecError, match="the planes of masks are"):
        compile("net.det", overrides=["head.masks=dets"])
