import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torchvision.models.detection.roi_heads import heatmaps_to_keypoints

from detc.compiler.ops.keypoints import find_keypoints
from support.graphs import evaluate, floats, random_boxes, reusable


def peaks(rng, *shape, side=56):
    """A clear peak anywhere, edges included, over noise and two lower ones."""
    y, x = np.indices((side, side))
    maps = rng.normal(0, 0.15, (*shape, side, side))
    for height in (8, 6, 5):
        at, width = rng.uniform(-1, side, (2, *shape, 1, 1)), rng.uniform(1, 4, (*shape, 1, 1))
        maps += height * np.exp(-((y - at[0]) ** 2 + (x - at[1]) ** 2) / (2 * width**2))
    return floats(maps)


def both(heatmaps, boxes, longest):
    points, scores = evaluate(
        lambda op, *x: find_keypoints(op, *x, longest=longest), heatmaps, boxes
    )
    theirs, their_scores = heatmaps_to_keypoints(
        torch.from_numpy(heatmaps), torch.from_numpy(boxes)
    )
    same = abs(points - theirs[..., :2].numpy()).max(axis=2) < 1e-3
    return same, abs(scores - their_scores.numpy())


@pytest.mark.parametrize("longest", [40, 300, 1333])
def test_clear_peaks_land_on_torchvisions_pixel(longest):
    rng = np.random.default_rng(longest)
    same, off = both(peaks(rng, 30, 17), random_boxes(rng, 30, side=longest), longest)
    assert same.mean() >= 0.99
    assert off[same].max() < 1e-4


def test_empty_thin_and_whole_picture_boxes():
    boxes = floats([[5, 5, 5, 5], [0, 3, 200, 3.5], [7, 0, 9, 200], [0, 0, 200, 200]])
    same, _ = both(peaks(np.random.default_rng(0), 4, 5), boxes, 200)
    assert same.all()


find = reusable(find_keypoints, (3, 2, 8, 8), (3, 4))


@given(
    st.integers(0, 10**6),
    arrays(np.float32, (3, 4), elements=st.integers(-8, 56).map(lambda x: x / 4)),
)
def test_any_box_within_the_coarse_grid_is_searched_in_full(seed, boxes):
    """Empty, flipped and outside ones too."""
    heatmaps = floats(np.random.default_rng(seed).normal(size=(3, 2, 8, 8)))
    _, scores = find("portable", longest=16)(heatmaps, boxes)
    expected = heatmaps_to_keypoints(torch.from_numpy(heatmaps), torch.from_numpy(boxes))[1]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
