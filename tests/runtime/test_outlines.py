import cv2
import numpy as np
import pytest

from detc.runtime.results.outlines import outlines, polygon


def blobs(seed):
    """From single pixels and thin lines to large parts with islands in their holes."""
    noise = np.random.default_rng(seed).random((40, 50))
    smooth = cv2.blur(noise, (1 + seed % 5,) * 2)
    return smooth > np.quantile(smooth, 0.3 + 0.1 * (seed % 6))


def opencvs(mask):
    return cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def filled(*polygons):
    return cv2.fillPoly(np.zeros((40, 50), np.uint8), [own.astype(np.int32) for own in polygons], 1)


@pytest.mark.parametrize("seed", range(30))
def test_each_part_has_the_corners_that_opencv_finds(seed):
    ours, theirs = outlines(blobs(seed)), opencvs(blobs(seed))
    assert sorted(own.tolist() for own in ours) == sorted(own[:, 0].tolist() for own in theirs)


def test_parts_are_joined_by_lines_of_no_width():
    mask = np.zeros((40, 50), bool)
    mask[2:12, 3:13] = mask[25:35, 30:45] = mask[3:8, 40:48] = True
    assert cv2.contourArea(polygon(mask).astype(np.int32)) == 9 * 9 + 9 * 14 + 4 * 7
    assert filled(polygon(mask))[mask].all()
    assert polygon(mask & False).shape == (0, 2)
