"""A stage whose network hands its crop back, against OpenCV's own calls."""

import cv2
import numpy as np
import pytest
from torch import nn

from support import second_networks
from support.stages import BLANK, BOXES, FRAME, PICTURES, POINTS, with_stages

pytestmark = pytest.mark.slow

PIXELS, SIDE = PICTURES[0], 112
HAND = """box(
  turn = [0, 2], angle = 90, shift = [0, -0.5], aspect = grow, scale = 2.6, border = repeat
)"""
TARGETS = ["portable", "onnxruntime", "openvino"]


class Echo(nn.Module):
    OUTPUTS, SIZE = ("crop",), (SIDE, SIDE)

    def forward(self, x):
        return x.permute(0, 2, 3, 1).flatten(1)


def echo(region):
    return f"""model {{ onnx = "second.onnx" range = 255 }} region {{ limit(7) {region} }}
    preprocess {{ resize(height = {SIDE}, width = {SIDE}) }} read {{ vector() }}"""


@pytest.fixture(scope="module", params=TARGETS)
def found(request, tmp_path_factory):
    case = with_stages(
        tmp_path_factory.mktemp("crops"),
        f"export.target={request.param}",
        second=Echo(),
        rounded=echo("box(snap = round)"),
        cut_off=echo("box(snap = down)"),
        square=echo("box(aspect = grow, scale = 1.5)"),
        turned=echo(HAND),
        aligned=echo("align(template = arcface)"),
    )
    backend = "openvino" if request.param == "openvino" else None
    lit, blank = type(case.detector)(case.path, backend=backend)([PIXELS, BLANK])
    assert len(lit) == len(BOXES) and len(blank) == 0 and lit.limits_hit == blank.limits_hit == 0
    return lit


def crops(found, name):
    return found.stages[name].vector.reshape(-1, SIDE, SIDE, 3)


def are_the_same_but_for_rounding(ours, theirs):
    apart = abs(ours - theirs)
    return apart.max() <= 1 and apart.mean() < 2e-3


@pytest.mark.parametrize(("name", "whole"), [("rounded", np.round), ("cut_off", np.floor)])
def test_a_slice_has_opencvs_very_bytes(found, name, whole):
    expected = [second_networks.sliced(PIXELS, whole(box), (SIDE, SIDE)) for box in BOXES]
    np.testing.assert_array_equal(crops(found, name), expected)
    assert not crops(found, name)[-2:].any() and found.stages[name].ran.all()


def test_a_square_is_insightfaces(found):
    for ours, box in zip(crops(found, "square")[:5], BOXES.astype(float), strict=False):
        zoom = SIDE / (1.5 * (box[2:] - box[:2]).max())
        matrix = np.c_[zoom * np.eye(2), SIDE / 2 - zoom * (box[:2] + box[2:]) / 2]
        # Many of its samples lie exactly between two levels, so this is before any rounding.
        assert abs(ours - cv2.warpAffine(np.float32(PIXELS), matrix, (SIDE, SIDE))).max() < 0.501
    assert (crops(found, "square")[5] == PIXELS[20, 30]).all()
    assert not crops(found, "square")[6].any()


def test_a_turned_box_is_mediapipes(found):
    for ours, box, points in zip(crops(found, "turned")[:4], BOXES, POINTS, strict=False):
        fed = []

        def network(pixels, fed=fed):
            fed.append(pixels[0].transpose(1, 2, 0) * 255)
            return [np.zeros(3)]

        how = {"target": 90, "scale": 2.6, "shift": -0.5, "side": SIDE}
        second_networks.as_mediapipe(network, PIXELS, box, points[2] - points[0], **how)
        assert are_the_same_but_for_rounding(ours, fed[0].round())
    assert (crops(found, "turned")[5] == PIXELS[20, 30]).all()


def test_an_alignment_is_arcfaces(found):
    for ours, points in zip(crops(found, "aligned")[:4], POINTS, strict=False):
        assert are_the_same_but_for_rounding(ours, second_networks.aligned(PIXELS, points))
    assert (crops(found, "aligned")[5] == PIXELS[20, 30]).all()


def test_a_picture_ends_at_its_own_edge_and_not_at_the_tensors(here):
    size = f"max_height = {FRAME[0] + 20} max_width = {FRAME[1] + 30} dtype = float32"
    stages = {
        "sliced": echo("box(snap = round)"),
        "warped": echo("box(scale = 2, border = repeat)"),
    }
    case = with_stages(here, "input.batch=2", size=size, second=Echo(), **stages)
    report = case.verify([PIXELS, PIXELS[:41, :50]])
    assert report and all(stage.matched == 14 for stage in report.stages.values()), report
