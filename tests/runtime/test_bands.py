"""Pictures with more bits or more bands than a photo has."""

import struct

import cv2
import numpy as np
import pytest
import torch
import ultralytics
from PIL import Image
from torch import nn

from detc.runtime import DetcError, Detector
from detc.runtime.pictures.loading import count_pages, load_picture
from support.commands import detc
from support.pictures import picture
from support.yolos import SIZE, exported

pytestmark = pytest.mark.usefixtures("here")

DEEP = np.random.default_rng(0).integers(0, 65536, (20, 30, 4), np.uint16)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", []), ("a.tif", []), ("raw.tif", [cv2.IMWRITE_TIFF_COMPRESSION, 1])],
)
def test_all_16_bits_of_colour_are_read(name, options, channels):
    cv2.imwrite(name, DEEP[..., [2, 1, 0, 3][:channels]], options)
    assert np.array_equal(np.rint(load_picture(name, channels) * 65535), DEEP[..., :channels])


@pytest.mark.parametrize("channels", [2, 4, 10])
def test_a_page_for_each_band(channels, here):
    bands = picture(0, 20, 30, channels)
    cv2.imwritemulti("a.tif", list(bands.transpose(2, 0, 1).copy()))
    assert np.array_equal(load_picture("a.tif", channels), bands)
    assert (count_pages(here / "a.tif", channels), count_pages(here / "a.tif", 1)) == (1, channels)


def test_16_bit_planes_are_refused_and_not_scrambled(here):
    cv2.imwrite("a.tif", DEEP[..., :3].copy(), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    interleaved, in_planes = (struct.pack("<HHII", 284, 3, 1, value) for value in (1, 2))
    (here / "a.tif").write_bytes((here / "a.tif").read_bytes().replace(interleaved, in_planes))
    with pytest.raises(DetcError, match="stored in planes"):
        load_picture("a.tif", 3)


def test_a_fourth_band_is_never_dropped():
    Image.frombytes("RGBX", (30, 20), picture(0, 20, 30, 4).tobytes()).save("a.tif")
    with pytest.raises(DetcError, match="fourth band"):
        load_picture("a.tif", 4)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["one page", "a page for each"])
def test_four_bands_reach_a_yolo_as_in_ultralytics(form, here):
    (here / "in").mkdir()
    bands = picture(0, SIZE, SIZE, 4)
    pages = [bands] if form == "one page" else list(bands.transpose(2, 0, 1).copy())
    cv2.imwritemulti("in/a.tiff", pages)
    detc("init", exported("4 bands"), "-o", "m.det", "--images", "in")
    detc("compile", "m.det")
    (theirs,) = ultralytics.YOLO(exported("4 bands"), "detect").predict("in/a.tiff", imgsz=SIZE)
    (ours,) = Detector("m.onnx")(["in/a.tiff"])
    np.testing.assert_allclose(ours.scores[:10], theirs.boxes.conf[:10], atol=1e-4)
    assert len(ours) > 10


class Thermal(nn.Module):
    """Each cell's score is its warmth, on a scale of 1,200 levels."""

    def forward(self, pixels):
        warmth = nn.functional.avg_pool2d((pixels * 65535 - 51000) / 1200, 8).flatten(2)
        cells = torch.cartesian_prod(*[torch.arange(4.0, 64, 8)] * 2).flip(1).T[None]
        return torch.cat([cells, torch.full_like(cells, 6), warmth.clamp(0, 1)], 1)


@pytest.mark.slow
def test_a_thermal_frames_levels_reach_the_network(here):
    torch.onnx.export(Thermal(), torch.zeros(1, 1, 64, 64), "ir.onnx", dynamo=False)
    warmth = np.random.default_rng(0).permutation(64).reshape(8, 8) * 19
    (here / "in").mkdir()
    cv2.imwrite("in/a.png", np.kron(51000 + warmth, np.ones((8, 8))).astype(np.uint16))
    detc("init", "ir.onnx", "-o", "m.det", "--images", "in")
    assert "dtype = float32" in (here / "m.det").read_text()
    plain = ["--set=model.range=1", "--set=preprocess.normalize=off"]
    detc("compile", "m.det", *plain)
    (found,) = Detector("m.onnx")(["in/a.png"])
    np.testing.assert_allclose(found.scores[:9], np.arange(63, 54, -1) * 19 / 1200, atol=1e-4)
    for cut in ("input.dtype=uint8", "preprocess.resize.filter=opencv"):
        detc("compile", "m.det", *plain, "--set", cut)
        assert "leaves this picture 6 levels" in detc("run", "m.onnx", "in", status=2).err
