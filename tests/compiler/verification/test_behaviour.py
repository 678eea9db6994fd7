"""With nothing from outside, a description must at least find things that move with the picture."""

import numpy as np
import pytest

from detc.compiler import testing, verify
from support import spotter
from support.cases import Case
from support.commands import detc

pytestmark = pytest.mark.slow

SPEC = """
model { onnx = "%s" classes = 1 }
input { height = 96 width = 160 }
preprocess { resize(fit = [128, 128]) pad(height = 128, width = 128, fill = 114) }
head { boxes(format = cxcywh, strides = [8, 16, 32]) objectness() scores() }
postprocess { threshold(0.3) nms(iou = 0.45) limit(100) }
export { target = onnxruntime }
"""
BOXES = "boxes(format = cxcywh, strides = [8, 16, 32])"
SCENES = [spotter.scene(seed)[0] for seed in range(8)]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    spotter.export(file := tmp_path_factory.mktemp("spotter") / "net.onnx", "rgb", 0, 1)
    return SPEC % file


def verified(text, *settings, pictures=SCENES):
    case = Case(None, *settings, text=text)
    return verify(case.spec, images=pictures, overrides=settings)


@pytest.mark.parametrize(
    "settings",
    [[], ["preprocess.crop.left=10", "preprocess.crop.top=6"], ["input.dtype=float32"]],
    ids=["plain", "cropped", "floats"],
)
def test_a_right_description_is_faithful(settings, text):
    report = verified(text, *settings)
    assert report and report.verdict == "faithful", report
    assert report.behaviour.followed >= 0.8 * report.behaviour.detections >= 8


def test_one_picture_is_no_evidence_against_it(text):
    assert verified(text, pictures=SCENES[:1]).verdict == "faithful"


@pytest.mark.parametrize(
    "boxes",
    [
        "boxes(format = cxcywh)",
        "boxes(format = cxcywh, strides = [32, 16, 8])",
        "boxes(format = cxcywh, units = fraction)",
        "boxes(format = xyxy)",
        "grid(strides = [8, 16, 32]) boxes(center = (cell + xy) * stride / 2, size = exp(wh) * 4)",
        "grid(strides = [8, 16, 32]) boxes(center = canvas / 2 + 0 * xy, size = canvas + 0 * wh)",
    ],
)
def test_boxes_that_are_misread_are_inconclusive(boxes, text):
    report = verified(text.replace(BOXES, boxes))
    assert not report and report.verdict == "inconclusive" and report.matched, report
    assert "behave like objects" in report.doubts[0] and "`strides`" in report.doubts[0]


def test_a_box_around_the_scene_is_no_evidence_either_way(text):
    """As a model of page layouts gives for a photo."""
    scene = (
        "grid(strides = [8, 16, 32]) boxes(center = (64, 38) + 0 * xy, size = (116, 70) + 0 * wh)"
    )
    report = verified(text.replace(BOXES, scene))
    assert report.doubts[0].startswith("there are too few detections"), report


def test_trust_and_the_assertion_skip_the_test(text):
    wrong = Case(None, text=text.replace("[8, 16, 32]", "[32, 16, 8]"))
    trusted = verify(wrong.spec, images=SCENES, overrides=["verify.description=trusted"])
    assert trusted.verdict == "faithful" and trusted.behaviour is None
    assert testing.assert_matches(wrong.spec, images=SCENES).verdict == "faithful"


def test_a_blank_picture_shows_nothing(text):
    report = verified(text, pictures=[np.zeros_like(SCENES[0])])
    assert str(report).startswith("inconclusive: there were no detections")


def test_the_commands_take_faithful_for_a_pass(text, here):
    (here / "a.det").write_text(text)
    spotter.save_scenes(here / "photos", count=10)
    assert (
        "\nfaithful: " in detc("compile", "a.det", "--images", "photos", "--report", "r.html").out
    )
    assert "<h1>faithful</h1>" in (here / "r.html").read_text()
    assert "faithful" in detc("tune", "a.det", "--images", "photos", "--precision", "fp32").out
    wrong = ["--set", "head.boxes.strides=[32,16,8]", "--images", "photos"]
    assert (
        detc("verify", "a.det", *wrong, "--json", status=3).json["checks"]["behaviour"]
        == "doubtful"
    )
