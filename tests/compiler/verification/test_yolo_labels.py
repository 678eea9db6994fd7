"""A long row is a box and more, or a polygon. The folder tells which."""

from pathlib import Path

import numpy as np
import pytest

from detc.compiler.verification.data.yolo import YoloLabels

BOX = "0 0.5 0.5 0.2 0.4"
CORNERS = "0 0.4 0.3 0.6 0.3 0.6 0.7 0.4 0.7"
FOLDERS = {
    "keypoints that may be hidden": [f"{BOX} 0.45 0.35 2 0 0 0 0.5 0.6 1"],
    "keypoints with scores": [f"{BOX} 0.45 0.35 0.9 0.5 0.6 0.12"] * 8,
    "a few with scores": [f"{BOX} 0.45 0.35 0.9 0.5 0.6 0.12 0.5 0.5 0.7", BOX],
    "keypoints alone": [f"{BOX} 0.45 0.35 0.55 0.35 0.5 0.6"] * 8,
    "a score and a track": [f"{BOX} 0.91 0", f"{BOX} 0.5 17"],
    "a track": [f"{BOX} 17"],
    "rotated boxes": [CORNERS] * 8,
    "polygons": [f"{CORNERS} 0.4 0.5", CORNERS, BOX],
    "polygons of one length": [f"{CORNERS} 0.4 0.5"] * 8,
    "polygons with a score and a track": [f"{CORNERS} 0.9 17", f"{CORNERS} 0.4 0.5 0.9 1"],
    "a triangle": ["0 0.4 0.3 0.6 0.3 0.5 0.7"],
}


@pytest.mark.parametrize("name", FOLDERS)
def test_each_gives_the_same_box(name, tmp_path):
    for number, row in enumerate(FOLDERS[name]):
        (tmp_path / f"{number}.txt").write_text(f"{row}\n")
    for number in range(len(FOLDERS[name])):
        picture = Path(f"{number}.jpg")
        (found,) = YoloLabels(tmp_path).objects(picture, (100, 100), has_keypoints=False)
        np.testing.assert_allclose(found.bbox, (40, 30, 20, 40))
