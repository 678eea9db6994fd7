import numpy as np
import pytest

from detc.runtime import Limit
from support.cases import Case
from support.pictures import picture

pytestmark = pytest.mark.slow

TEXT = "input { max_height = 90 max_width = 120 batch = 2 }\n"
PICTURES = [picture(i, *size) for i, size in enumerate([(90, 120), (33, 101), (87, 41), (50, 50)])]


@pytest.fixture(scope="module")
def case():
    return Case("mask", "postprocess.masks=image", text=TEXT)


def feeds(sizes, outside=0):
    images = np.full((2, 90, 120, 3), outside, np.uint8)
    images[:, :33, :101] = PICTURES[1]
    return {"images": images, "image_sizes": np.array(sizes, np.int32)}


def test_mixed_sizes_within_a_batch(case):
    report = case.sound(PICTURES)
    assert 0 < report.padding.detections >= report.padding.unchanged
    assert "padding" in str(report)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("keypoint", []),
        ("retina", ["preprocess.resize=off"]),
        ("fcos", ["input.dtype=float32", "input.layout=nchw", "export.target=onnxruntime"]),
        ("ssd", []),
    ],
)
@pytest.mark.wide(keep="(retina|ssd)-.*")
def test_other_families(family, settings):
    Case(family, *settings, text=TEXT).matches(PICTURES)


def test_what_lies_outside_the_picture_has_no_effect(case):
    dark, light = (case.run(feeds([[33, 101]] * 2, outside)) for outside in (0, 255))
    assert dark["num_detections"].all()
    for name in dark:
        np.testing.assert_array_equal(dark[name], light[name])


@pytest.mark.parametrize("size", [[0, 50], [-1, -1], [91, 120], [50, 2**31 - 1]])
def test_an_impossible_size_is_marked_and_gives_nothing(case, size):
    outputs = case.run(feeds([size, [33, 101]]))
    assert outputs["limits_hit"][0, 0] & Limit.PICTURE_SIZE and outputs["limits_hit"][1, 0] == 0
    assert outputs["num_detections"][0] == 0 < outputs["num_detections"][1]


def test_a_picture_that_outgrows_a_chosen_canvas_is_marked():
    case = Case("faster", "preprocess.pad.height=96", "preprocess.pad.width=160", text=TEXT)
    case.matches(PICTURES[:2])
    assert case.run(feeds([[87, 41], [33, 101]]))["limits_hit"][:, 0].tolist() == [8, 0]
