import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from detc.compiler.ops import image
from detc.compiler.ops.sizes import by_shorter_side, clamp_sizes, scaled
from detc.compiler.program.preprocess import Scaling
from detc.compiler.program.sizes import Scale
from detc.runtime.model.metadata import InputFormat, Region
from support.graphs import build, evaluate, floats, reusable, runnable
from support.pictures import picture

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]


def planes(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1)


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("float32", 255), ("float32", 1)])
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize("color", ["rgb", "bgr"])
def test_converts_crops_and_normalises(dtype, white, layout, color):
    size = {"batch": 1, "channels": 3, "height": 9, "width": 11, "any_size": False}
    form = InputFormat(**size, dtype=dtype, white=white, layout=layout, color=color)
    pixels = picture(0, 9, 11)
    fed = (pixels[..., ::-1] if color == "bgr" else pixels) / (255 / white)
    fed = (fed.transpose(2, 0, 1) if layout == "nchw" else fed).astype(dtype)

    def prepare(op, images):
        pictures = image.convert(op, images, form)
        pictures = image.crop(op, pictures, Region(top=2, left=3, height=7, width=4))
        return image.normalize(op, pictures, form, Scaling(MEAN, STD, "rgb", 1))

    theirs = GeneralizedRCNNTransform(1, 1, MEAN, STD).normalize(planes(pixels[2:, 3:7]) / 255)
    np.testing.assert_allclose(planes(evaluate(prepare, fed[None])[0]), theirs, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((75, 100), (120, 160)),
        ((375, 500), (800, 1066)),
        ((90, 70), (13, 9)),
        ((1, 1), (5, 4)),
        ((8, 9), (1, 1)),
        ((8, 9), (8, 9)),
    ],
)
def test_resizes_as_torch_does(old, new):
    pixels = floats(picture(0, *old) / 255)
    ours = evaluate(
        lambda op, *x: image.resize(op, *x, new), pixels[None], floats([old]), floats([new])
    )
    theirs = interpolate(planes(pixels)[None], new, mode="bilinear")[0]
    np.testing.assert_allclose(planes(ours[0]), theirs, atol=2e-5)


def test_a_batch_of_mixed_sizes_ignores_what_lies_outside():
    olds, news = [(20, 9), (7, 30)], [(33, 14), (5, 22)]
    pictures = [floats(picture(seed, *size) / 255) for seed, size in enumerate(olds)]
    batch = np.full((2, 20, 30, 3), np.nan, np.float32)
    for row, pixels in enumerate(pictures):
        batch[row, : len(pixels), : pixels.shape[1]] = pixels

    def prepare(op, batch, old, new):
        resized = image.blank_outside(op, image.resize(op, batch, old, new, (33, 22)), new)
        return image.pad(op, resized, (64, 32))

    each = [
        interpolate(planes(p)[None], n, mode="bilinear")[0]
        for p, n in zip(pictures, news, strict=True)
    ]
    theirs = GeneralizedRCNNTransform(1, 1, MEAN, STD).batch_images(each, 32)
    np.testing.assert_allclose(
        evaluate(prepare, batch, floats(olds), floats(news)), theirs, atol=1e-5
    )


def test_the_size_rule_is_torchvisions():
    transform = GeneralizedRCNNTransform(80, 133, MEAN, STD).eval()
    for size in itertools.product(range(1, 140, 3), range(2, 140, 5)):
        if min(ours := Scale(80, 133)(size)):
            assert ours == transform.resize(torch.zeros(1, *size))[0].shape[1:]


@pytest.mark.parametrize(("short", "long", "largest"), [(800, 1333, 1400), (320, 640, 700)])
def test_the_graph_resizes_every_size_by_that_rule(short, long, largest):
    sizes = np.indices((largest, largest)).reshape(2, -1).T + 1
    scale = np.minimum(short / sizes.min(1), long / sizes.max(1))
    chunks = floats(sizes).reshape(largest // 10, -1, 2)
    run = runnable(
        build(
            lambda op, x: scaled(
                op,
                x,
                by_shorter_side(op, x, (largest,) * 2, short=short, long=long),
                (largest,) * 2,
                nearest=False,
            ),
            chunks[0],
        )
    )
    np.testing.assert_array_equal(
        np.concatenate(list(map(run, chunks))), np.floor(sizes * scale[:, None])
    )


def test_impossible_sizes_are_clamped_and_marked():
    sizes = floats([[1, 9], [0, 5], [-3, 5], [7, 10], [2**31, 1]])
    clamped, marked = evaluate(lambda op, x: clamp_sizes(op, x, (7, 9)), sizes)
    assert clamped.tolist() == [[1, 9], [1, 5], [1, 5], [7, 9], [7, 1]]
    assert marked[:, 0].tolist() == [False, True, True, True, True]


any_size = st.tuples(st.integers(1, 20), st.integers(1, 20))
resize = reusable(image.resize, (1, 20, 20, 3), (1, 2), (1, 2))


@given(any_size, any_size)
def test_any_size_resizes_to_any_other(old, new):
    pixels = floats(picture(0, 20, 20) / 255)
    ours = resize("portable", extent=(20, 20))(pixels[None], floats([old]), floats([new]))[0]
    theirs = interpolate(planes(pixels[: old[0], : old[1]])[None], new, mode="bilinear")[0]
    np.testing.assert_allclose(planes(ours[: new[0], : new[1]]), theirs, atol=1e-5)
