"""A stage's results, on their way through fitting, tiles and each writer."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detc.runtime import Detector
from detc.runtime.jobs.scale import detect_closer
from detc.runtime.jobs.tiles import detect_in_tiles
from detc.runtime.pictures.inputs import fit_picture
from detc.runtime.results.drawing import draw
from support.commands import detc
from support.stages import FRAME, PICTURES, stage, with_stages

pytestmark = pytest.mark.slow

READER = stage(
    "only([cat]) limit(3) box(snap = round)",
    """vector(flat) classes(few) values(few) text(steps, alphabet = ["=", "+", "@", "-"])
    points(points, count = 3, values = 3, third = depth)""",
    'classes = ["=a", "=b", "=c", "=d"]',
)
RAN = [True, False, True, True, False, False, False]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return with_stages(tmp_path_factory.mktemp("stage"), "export.target=onnxruntime", next=READER)


@pytest.fixture(scope="module")
def found(case):
    return case.detector(PICTURES[:1])[0]


def test_picking_rows_picks_a_stages_too(found):
    whole, some = found.stages["next"], found[[3, 1]].stages["next"]
    assert whole.ran.tolist() == RAN and some.ran.tolist() == [True, False]
    assert some.names == [whole.names[3], ""] and some.text == [whole.text[3], ""]
    np.testing.assert_array_equal(some.vector, whole.vector[[3, 1]])


def test_a_fitted_pictures_points_and_depths_are_in_its_own_pixels(case, found):
    doubled = PICTURES[0].repeat(2, 0).repeat(2, 1)
    (large,) = Detector(case.path, fit="stretch")([doubled])
    shrunk = large.stages["next"].keypoints[:4] / 2
    np.testing.assert_allclose(shrunk, found.stages["next"].keypoints[:4], atol=0.5)
    assert abs(shrunk[0, :, 2]).max() > 0.1 and not shrunk[1].any()


def test_a_box_that_tiles_have_joined_has_not_run(case, found):
    def piece(left, right):
        return replace(found[0], boxes=np.float32([[left, 10, right, 30]]))

    def both(left, right):
        return found[[0, 2]]._with({}, boxes=np.float32([[left, 10, right, 30], [40, 40, 50, 50]]))

    answers = iter([[piece(20, FRAME[1])], [both(0, 60)]])
    wide = np.zeros((FRAME[0], FRAME[1] + 60, 3), np.uint8)
    merged = detect_in_tiles(wide, case.stored.metadata.input, 0.2, lambda _: next(answers))
    results = merged.stages["next"]
    assert merged.boxes[0].tolist() == [20, 10, 120, 30] and results.ran.tolist() == [False, True]
    assert not results.vector[0].any() and not results.keypoints[0].any()
    shifted = found.stages["next"].keypoints[2] + [60, 0, 0]
    np.testing.assert_allclose(results.keypoints[1], shifted, rtol=1e-6)


def test_fitting_takes_an_object_that_no_tile_saw_whole_from_the_whole_picture(case, found):
    def at(*boxes):
        return found[[0, 2][: len(boxes)]]._with({}, boxes=np.float32(boxes))

    def detect(batch):
        seen.append(batch[0].original)
        return [next(answers)]

    tiles = [at([20, 10, FRAME[1], 30]), at([0, 10, 80, 30])]
    answers, seen = iter([*tiles, at([100, 40, 110, 50], [21, 10, 119, 30])]), []
    about, wide = case.stored.metadata, np.zeros((FRAME[0], FRAME[1] + 42, 3), np.uint8)
    fitted = replace(fit_picture(wide, about.input, "letterbox"), closer=wide)
    merged = detect_closer(fitted, about, detect)
    assert seen == [FRAME, FRAME, wide.shape[:2]] and merged.boxes.tolist() == [[21, 10, 119, 30]]
    np.testing.assert_array_equal(merged.stages["next"].vector, found[2].stages["next"].vector)


def test_json_and_csv(case, found, here):
    Image.fromarray(PICTURES[0]).save("a.png")
    (picture,) = detc("run", case.path, "a.png", "--json", "--csv", "out.csv").json
    rows, results = [row["stages"]["next"] for row in picture["detections"]], found.stages["next"]
    assert [row is not None for row in rows] == RAN
    assert (rows[0]["name"], rows[0]["text"]) == (results.names[0], results.text[0])
    assert rows[0]["vector"] == results.vector[0].tolist() and len(rows[0]["keypoints"]) == 3
    first, second, *_ = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert (first["next_name"], first["next_text"]) == (
        f"'{results.names[0]}",
        f"'{results.text[0]}",
    )
    assert float(first["next_value_3"]) == pytest.approx(results.values[0, 3], abs=1e-6)
    assert float(first["value_0"]) == pytest.approx(1.03) and second["next_score"] == ""


def test_supervision_and_drawings(found):
    data = found.to_supervision()[[0, 1]].data
    assert data["next_ran"].tolist() == [True, False] and data["next_vector"].shape == (2, 24)
    plain = replace(found, stages={}, _carried=())
    assert draw(PICTURES[0], found).tobytes() != draw(PICTURES[0], plain).tobytes()


def test_triton_lists_its_tensors(case, here):
    detc("package", case.path, "--for", "triton", "-o", "models")
    (config,) = Path("models").glob("*/config.pbtxt")
    assert all(f'"next_{name}"' in config.read_text() for name in ("ran", "vector", "text"))
