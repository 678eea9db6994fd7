"""Each setting of the language changes the model as it changes torchvision."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from detc.compiler import SpecError
from detc.compiler.lowering import data
from detc.runtime import Limit
from support import zoo
from support.cases import Case, shared

pytestmark = pytest.mark.slow

CROP = [f"preprocess.crop.{setting}" for setting in ("top=7", "left=11", "height=60", "width=80")]
SETTINGS = [
    ("mask", "input.dtype=float32 input.layout=nchw"),
    ("mask", "input.dtype=float32 input.range=255 input.color=bgr"),
    ("mask", "preprocess.normalize=off"),
    ("mask", "preprocess.normalize.mean=[0.3,0.5,0.6] input.color=bgr"),
    ("mask", "postprocess.masks=image"),
    ("mask", "postprocess.masks.threshold=0.4"),
    ("mask", "postprocess.masks=image postprocess.masks.threshold=0.5 " + " ".join(CROP)),
    ("mask", " ".join(CROP)),
    ("mask", "postprocess.only=[2,4] postprocess.threshold=0.3 postprocess.nms.iou=0.2"),
    ("mask", "postprocess.threshold=off proposals.top=25 proposals.nms.iou=0.9"),
    ("mask", "proposals.threshold=0.93"),
    ("keypoint", " ".join(CROP)),
    ("faster", "preprocess.resize.min=50 preprocess.resize.max=60 postprocess.limit=7"),
    ("faster", "preprocess.resize.height=70 preprocess.resize.width=128"),
    ("faster", "preprocess.resize=off"),
    ("faster", "preprocess.pad.height=160 preprocess.pad.width=192"),
    ("retina", "preprocess.pad=off"),
    ("retina", "preprocess.pad.multiple=8"),
    ("retina", "postprocess.only=[0,3] postprocess.top=12 postprocess.threshold=off"),
    ("retina", "model.anchors.sizes=[[10,30],[35,70]] model.anchors.ratios=[0.3,1,3]"),
    ("retina", "model.norm_eps=0.1"),
    ("fcos", "postprocess.only=[1] postprocess.threshold=0.3"),
    ("ssd", "postprocess.only=[3] postprocess.nms.iou=0.7"),
]


@pytest.mark.parametrize(("family", "settings"), SETTINGS)
def test_setting(family, settings):
    case = Case(family, *settings.split())
    case.matches()
    assert case.compiled.proto.graph != shared(family).compiled.proto.graph


@pytest.mark.parametrize(("family", "step"), [("mask", "masks"), ("keypoint", "keypoints")])
def test_a_head_can_be_turned_off(family, step):
    case = Case(family, f"postprocess.{step}=off")
    case.matches()
    assert not [tensor for tensor in case.compiled.proto.graph.output if step[:-1] in tensor.name]


def test_an_ssd_in_which_top_and_limit_both_bind():
    def scores(top, limit):
        case = Case("ssd", f"postprocess.top={top}", f"postprocess.limit={limit}")
        case.matches()
        return case.detector(case.pictures(1))[0].scores.tolist()

    bound = scores(6, 18)
    assert len(bound) == 18 < len(scores(6, 100))
    assert bound != scores(100, 18)


def test_no_proposal_at_all():
    case = Case("mask", "proposals.threshold=1")
    assert not any(
        tensor.any() for tensor in case.run({"images": case.pictures()[0][None]}).values()
    )


@pytest.mark.parametrize("family", ["mask", "keypoint", "retina", "fcos", "ssd"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.wide(keep=".*-(mask|ssd)")
def test_a_non_finite_pixel_marks_its_picture_alone(family, bad):
    case = shared(family, "input.dtype=float32", "input.batch=2")
    images = np.stack(case.pictures()).astype(np.float32) / 255
    clean = {name: tensor.copy() for name, tensor in case.run({"images": images}).items()}
    images[0, 30, 40] = bad
    outputs = case.run({"images": images})
    assert outputs["limits_hit"][0, 0] & Limit.NON_FINITE
    assert clean["num_detections"][1] > 0
    for name in clean:
        np.testing.assert_array_equal(outputs[name][1], clean[name][1])


def test_a_live_model_is_never_changed():
    model = zoo.make("mask").train()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    Case(model, "postprocess.threshold=0.4", "model.norm_eps=0.1").matches()
    assert model.training and model.roi_heads.score_thresh == 0.05
    assert model.backbone.first[1].eps == 1e-5
    assert all(tensor.equal(before[name]) for name, tensor in model.state_dict().items())


@pytest.mark.parametrize("family", ["ssd", "retina", "faster"])
@pytest.mark.wide(keep="ssd")
def test_a_first_try_with_few_candidates_changes_nothing(family, monkeypatch):
    """Once it is too few, and once it fills the `limit`."""
    settings = ["export.target=onnxruntime", "input.batch=2", "postprocess.threshold=0.01"]
    counts = set()
    for first_try, limit in ((4, 100), (20, 3)):
        monkeypatch.setattr(data, "FIRST_TRY", first_try)
        case = Case(family, *settings, f"postprocess.limit={limit}")
        case.matches()
        counts |= {len(found) > first_try for found in case.detector(case.pictures())}
    assert counts == {True, False}


@pytest.mark.parametrize("target", ["portable", "onnxruntime"])
@pytest.mark.parametrize("family", ["mask", "retina", "ssd"])
@pytest.mark.wide(keep="mask-portable|retina-portable|ssd-onnxruntime")
def test_agnostic_nms_and_a_threshold_for_each_class(family, target):
    cuts = np.array([0.1, 0.6, 0.06, 0.9, 0.3])
    settings = ["postprocess.nms.agnostic=true", f"postprocess.threshold={cuts.tolist()}"]
    case = Case(family, *settings, "postprocess.only=[1,2,3]", f"export.target={target}")
    case.matches()
    (found,) = case.detector(case.pictures(1))
    overlap = box_iou(*[torch.tensor(found.boxes)] * 2).triu(1)
    assert (found.scores > cuts[found.labels]).all() and overlap.max() <= 0.501
    assert len(set(found.labels)) > 1


def test_thresholds_must_be_as_many_as_the_classes():
    with pytest.raises(SpecError, match="there are 2 thresholds, for 5 classes"):
        _ = Case("ssd", "postprocess.threshold=[0.1,0.2]").program


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("mask", ["preprocess.resize.filter=antialias", "postprocess.masks=image"]),
        ("keypoint", ["preprocess.resize.fit=[90,125]", "preprocess.resize.multiple=8"]),
        ("ssd", ["preprocess.resize.filter=opencv"]),
    ],
)
def test_torchvision_takes_the_other_resizes(family, settings):
    Case(family, *settings).matches()
