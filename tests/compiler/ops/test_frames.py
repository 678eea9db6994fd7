"""Decoders' formats become OpenCV's very bytes, in the graph and in NumPy."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detc.compiler.ops import image, two_taps
from detc.compiler.ops.filters import FLOAT
from detc.compiler.ops.frames import YuvFrames
from detc.compiler.reference.frames import picture_in
from detc.compiler.spec.schema import Input
from detc.runtime.pictures import formats
from support.graphs import LOWERINGS, evaluate
from support.pictures import form_of

CODES = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "rgba": cv2.COLOR_RGBA2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
}
EVEN = st.integers(1, 20).map(lambda half: 2 * half)


def in_the_graph(frames, form, target="portable"):
    return evaluate(lambda op, x: image.convert(op, x, form).to(FLOAT), frames, target=target)


@pytest.mark.parametrize("target", LOWERINGS)
@pytest.mark.parametrize("name", CODES)
@given(height=EVEN, width=EVEN)
def test_equals_opencv(name, target, height, width):
    form = form_of(name, height, width, batch=2)
    frames = np.random.default_rng([height, width]).integers(0, 256, form.shape, np.uint8)
    wanted = [cv2.cvtColor(frame, CODES[name]) for frame in frames]
    np.testing.assert_array_equal(in_the_graph(frames, form, target), wanted)
    np.testing.assert_array_equal(formats.decoded(frames[0], form), wanted[0])


@pytest.mark.parametrize("target", LOWERINGS)
@pytest.mark.parametrize("name", ["nv12", "nv21", "i420", "yuyv", "uyvy"])
@pytest.mark.parametrize("size", [(12, 20), (18, 30), (7, 11), (12, 31), (40, 70)])
def test_a_resize_converts_only_what_it_reads_of_a_crop(name, target, size):
    form, (top, left, old) = form_of(name, 42, 66, batch=2), (3, 5, (36, 60))
    frames = np.random.default_rng(0).integers(0, 256, form.shape, np.uint8)

    def resized(op, data):
        cropped = YuvFrames(image.movable(op, data), form, top, left)
        return two_taps.opencv_of_frames(op, cropped, old, size).to(FLOAT)

    crops = (cv2.cvtColor(frame, CODES[name])[top:, left:][: old[0], : old[1]] for frame in frames)
    wanted = [cv2.resize(crop, size[::-1]) for crop in crops]
    np.testing.assert_array_equal(evaluate(resized, frames, target=target), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["portable", "onnxruntime"])
def test_every_colour(target):
    y, u, v = np.indices((128, 256, 256), np.uint8)
    frame = np.stack([2 * y, u, 2 * y + 1, v], axis=-1).reshape(4096, 4096, 2)
    found = in_the_graph(frame[None], form_of("yuyv", 4096, 4096), target)
    assert (found[0] == cv2.cvtColor(frame, CODES["yuyv"])).all()


@pytest.mark.parametrize(
    ("matrix", "levels", "black", "rows"),
    [
        ("bt709", "limited", 16, [1.164384, 1.792741, -0.213249, -0.532909, 2.112402]),
        ("bt601", "full", 0, [1, 1.402, -0.344136, -0.714136, 1.772]),
        ("bt709", "full", 0, [1, 1.5748, -0.187324, -0.468124, 1.8556]),
    ],
)
def test_other_matrices_follow_their_standards(matrix, levels, black, rows):
    form, (gain, red, green_u, green_v, blue) = (
        form_of("yuyv", 64, 64, matrix=matrix, levels=levels),
        rows,
    )
    frames = np.random.default_rng(0).integers(black, 256, form.shape, np.uint8)
    u, v = (frames[0, :, start::2, 1].repeat(2, axis=1) - 128.0 for start in (0, 1))
    light = (frames[0, ..., 0] - float(black)) * gain
    exact = np.dstack([light + red * v, light + green_u * u + green_v * v, light + blue * u])
    (found,) = in_the_graph(frames, form)
    assert abs(found - exact.clip(0, 255)).max() < 0.501
    np.testing.assert_array_equal(found, formats.decoded(frames[0], form))


@pytest.mark.parametrize("name", CODES)
def test_a_picture_of_flat_blocks_survives_the_format(name):
    blocks = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    pixels = blocks.repeat(2, 0).repeat(2, 1)[:7, :9]
    form = form_of(name, 8, 10)
    back = formats.decoded(formats.encoded(pixels, form), form)[:7, :9]
    assert abs(back - pixels.astype(int)).max() <= 2


@pytest.mark.parametrize("name", CODES)
@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
@pytest.mark.parametrize("levels", ["limited", "full"])
def test_the_reference_reads_the_same_bytes_by_itself(name, matrix, levels):
    form = form_of(name, 60, 82, matrix=matrix, levels=levels)
    frames = np.random.default_rng(0).integers(0, 256, form.shape, np.uint8)
    read = picture_in(frames[0], Input(format=name, matrix=matrix, levels=levels))
    np.testing.assert_array_equal(read, in_the_graph(frames, form)[0])
