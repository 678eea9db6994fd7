import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torchvision.ops import MultiScaleRoIAlign

from detc.compiler.frontends.torchvision.families.poolers import describe
from detc.compiler.ops.roi_align import flatten_pyramid, roi_align
from support.graphs import LOWERINGS, evaluate, floats, random_boxes, reusable

pytestmark = pytest.mark.parametrize("target", LOWERINGS)
CANVAS = (64, 96)


def pyramid(strides=(4, 8, 16), channels=3):
    rng = np.random.default_rng(0)
    return [floats(rng.normal(size=(2, channels, 64 // s, 96 // s))) for s in strides]


def pooler(levels, size=3, ratio=2):
    return MultiScaleRoIAlign(list(map(str, range(levels))), size, ratio, canonical_scale=48)


def theirs(module, boxes, levels):
    features = {str(index): torch.from_numpy(level) for index, level in enumerate(levels)}
    return module(features, list(torch.from_numpy(boxes)), [CANVAS] * 2).numpy()


def ours(op, boxes, *levels, module, bound=None):
    return roi_align(
        op, flatten_pyramid(op, levels), boxes, describe(module, module.featmap_names, bound)
    )


@pytest.mark.parametrize(
    ("strides", "size", "ratio", "channels"),
    [
        ((4, 8, 16), 7, 2, 64),  # enough to need chunks
        ((4, 8, 16), (2, 5), 1, 3),
        ((8,), 3, 3, 3),
        ((4, 8), 4, 0, 3),
        ((4, 16), 3, 2, 3),  # a gap in the pyramid
    ],
)
def test_pools_as_torchvision_does(target, strides, size, ratio, channels):
    levels, module = pyramid(strides, channels), pooler(len(strides), size, ratio)
    boxes = random_boxes(np.random.default_rng(1), 2, 53, side=96)
    expected = theirs(module, boxes, levels)
    pooled, short = evaluate(
        lambda op, *x: ours(op, *x, module=module, bound=8), boxes, *levels, target=target
    )
    np.testing.assert_allclose(pooled, expected, atol=2e-5)
    assert expected.any() and not short.any()


def test_too_few_adaptive_samples_are_reported(target):
    levels, module = pyramid((4,)), pooler(1, ratio=0)
    boxes = floats([[[0, 0, 24, 24]], [[0, 0, 25, 24]]])
    theirs(module, boxes, levels)
    _, short = evaluate(
        lambda op, *x: ours(op, *x, module=module, bound=2), boxes, *levels, target=target
    )
    assert short[:, 0].tolist() == [False, True]


LEVELS, MODULE = pyramid(), pooler(3)
model = reusable(ours, (2, 3, 4), *(level.shape for level in LEVELS))
# 24 and 48 are the sides at which the level changes.
sides = st.sampled_from(floats([0, 0.25, 1, 23.99, 24, 24.01, 47.99, 48, 48.01, 300]).tolist())


@given(
    arrays(np.float32, (2, 3, 2), elements=st.integers(-40, 110).map(lambda x: x + 0.125)),
    arrays(np.float32, (2, 3, 2), elements=sides),
    arrays(np.float32, (2, 3, 1), elements=st.sampled_from([1, 1, -1])),
)
def test_empty_flipped_outside_and_boundary_boxes(target, corners, sizes, signs):
    boxes = np.concatenate([corners, corners + sizes * signs], axis=2)
    expected = theirs(MODULE, boxes, LEVELS)
    np.testing.assert_allclose(model(target, module=MODULE)(boxes, *LEVELS)[0], expected, atol=2e-5)


@given(arrays(np.float32, (3, 4), elements=st.floats(width=32)))
def test_no_box_reads_out_of_range_or_harms_another_picture(target, wild):
    tame = np.stack([random_boxes(np.random.default_rng(0), 3)] * 2)
    expected = theirs(MODULE, tame, LEVELS)
    pooled, _ = model(target, module=MODULE)(np.stack([wild, tame[1]]), *LEVELS)
    np.testing.assert_allclose(pooled[3:], expected[3:], atol=2e-5)
