"""The 8-bit resizes give their libraries' bytes."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from detc.compiler.ops import area, filters, two_taps
from support.graphs import LOWERINGS, build, evaluate
from support.resizing import (
    by_area,
    by_opencv,
    by_pillow,
    by_torchvision,
    by_torchvisions_bicubic,
    needs_avx2,
)

SIDES = st.one_of(st.integers(1, 12), st.integers(1, 200))
SIZES = st.tuples(SIDES, SIDES)


FILTERS = [
    (two_taps.opencv, by_opencv),
    (area.resize, by_area),
    (filters.bicubic, by_torchvisions_bicubic),
    (filters.pillow, by_pillow),
    pytest.param(filters.antialias, by_torchvision, marks=needs_avx2),
]


@pytest.mark.parametrize("target", [*LOWERINGS, "openvino"])
@pytest.mark.parametrize(("ours", "theirs"), FILTERS)
@given(source=SIZES, size=SIZES)
@example(source=(720, 1280), size=(234, 416))
@example(source=(480, 640), size=(240, 320))
@example(source=(300, 400), size=(800, 1066))
@example(source=(480, 640), size=(352, 352))
@example(source=(120, 160), size=(30, 40))
@example(source=(90, 60), size=(30, 30))
@example(source=(90, 60), size=(30, 20))
@example(source=(900, 4), size=(70, 9))
@example(source=(100, 100), size=(80, 90))
@example(source=(100, 100), size=(79, 90))
@example(source=(3000, 40), size=(31, 40))
def test_the_same_bytes(ours, theirs, target, source, size):
    rng = np.random.default_rng(source)
    noise = rng.integers(0, 256, (*source, 3), np.uint8)
    pictures = np.stack([noise, noise | 0xFC])  # the largest sums come from bright ones

    def resized(op, x):
        return ours(op, x if op.choices.moves_bytes else x.to(filters.FLOAT), size).to(
            filters.FLOAT
        )

    found = evaluate(resized, pictures, target=target)
    np.testing.assert_array_equal(found, [np.asarray(theirs(p, size)) for p in pictures])


@pytest.mark.parametrize("target", ["portable", "cuda", "tensorrt", "tensorrt_rtx"])
@pytest.mark.parametrize("ours", [two_taps.opencv, area.resize, filters.antialias, filters.pillow])
def test_nothing_on_a_gpu_can_be_rounded_to_tf32(ours, target):
    model = build(lambda op, x: ours(op, x, (7, 31)), np.zeros((1, 50, 9, 3), "f"), target=target)
    assert not {"MatMul", "Gemm", "Conv", "Einsum"} & {node.op_type for node in model.graph.node}


@pytest.mark.parametrize("channels", [1, 2, 4, 5])
@pytest.mark.parametrize("width", [32, 96, 40])
def test_opencvs_halving(channels, width):
    pictures = np.random.default_rng(0).integers(0, 256, (2, 10, width, channels), np.uint8)
    pictures[0, :2] = 255
    found = evaluate(
        lambda op, x: two_taps.opencv(op, x, (5, width // 2)), pictures, target="onnxruntime"
    )
    wanted = [np.atleast_3d(by_opencv(picture, (5, width // 2))) for picture in pictures]
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_halving_by_area_rounds_by_the_number_of_channels(channels):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, channels), np.uint8)
    found = evaluate(lambda op, x: area.resize(op, x, (20, 30)), pixels[None].astype("f"))
    np.testing.assert_array_equal(found[0], by_area(pixels, (20, 30)).reshape(20, 30, -1))


def test_openvino_fuses_no_product_of_the_area_filter():
    import openvino

    pixels = np.random.default_rng(0).integers(0, 256, (1, 480, 640, 3), np.uint8)
    proto = build(lambda op, x: area.resize(op, x, (352, 352)), pixels, target="openvino")
    core, hint = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
    found = core.compile_model(core.read_model(proto.SerializeToString()), "CPU", hint)(pixels)[0]
    np.testing.assert_array_equal(found[0], by_area(pixels[0], (352, 352)))
