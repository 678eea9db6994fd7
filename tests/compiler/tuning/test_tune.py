import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from detc.compiler.driver.checking import read_spec
from detc.compiler.passes.sparing import is_named
from detc.compiler.tuning import trials
from detc.compiler.tuning.patterns import covering, groups_of
from detc.compiler.tuning.shares import divided
from support.commands import detc
from support.pictures import picture

pytestmark = pytest.mark.usefixtures("here")

FRAME = (64, 96)
LAYERS = [f"/model.{block}/cv{n}/Conv" for block in (1, 2, 10, 11, 22) for n in (1, 2, 21)]


@given(st.sets(st.sampled_from(LAYERS)))
def test_patterns_name_just_the_chosen_layers(chosen):
    patterns = covering(chosen, LAYERS)
    assert {layer for layer in LAYERS if any(is_named(layer, own) for own in patterns)} == chosen


def test_a_block_is_one_pattern_and_stays_in_one_group():
    assert covering(LAYERS[:3], LAYERS) == ["/model.1/*"]
    assert groups_of(LAYERS, 4) == [LAYERS[:6], LAYERS[6:12], LAYERS[12:]]


@pytest.fixture
def photos(here):
    (here / "photos").mkdir()
    for seed in range(25):
        Image.fromarray(picture(seed, *FRAME)).save(f"photos/{seed}.png")
    return sorted(Path("photos").iterdir())


def test_no_picture_is_in_two_shares_not_even_as_a_copy(photos):
    copy = Path(shutil.copy(photos[0], "copy.png"))
    shares = divided([*photos, copy], own_calibration=[])
    every = [path.read_bytes() for own in vars(shares).values() for path in own]
    assert len(every) == len(set(every)) == 25 and all(vars(shares).values())
    assert photos[0] not in [path for own in vars(divided(photos, [copy])).values() for path in own]


class Fragile(nn.Module):
    """`weak` reads a small signal on top of a large constant, which 8 bits cannot hold."""

    def __init__(self, offset):
        super().__init__()
        self.offset = offset
        self.stem = nn.Conv2d(3, 16, 8, 8, bias=False)
        self.first, self.weak, self.third, self.last = (
            nn.Conv2d(16, width, 1, bias=False) for width in (16, 16, 16, 6)
        )
        for layer in self.children():
            nn.init.orthogonal_(layer.weight)

    def forward(self, pixels):
        signal = self.first(self.stem(pixels - 0.5))
        signal = self.weak(signal + self.offset) - self.offset * self.weak.weight.sum(1)
        rows = self.last(self.third(signal)).flatten(2).transpose(1, 2)
        return rows[..., :4], 6 * rows[..., 4:] - 2


SPEC = """
model { onnx = "net.onnx" classes = 2 }
input { height = 64 width = 96 }
head {
  grid(strides = [8])
  boxes(0, center = (cell + 0.5 + xy) * stride, size = (1 + 0.1 * wh) * stride)
  scores(1, function = sigmoid)
}
postprocess { threshold(0.4) nms(iou = 0.9) limit(100) }
verify { description = trusted }
"""


def tuned(*options, target="onnxruntime", status=0, offset=200):
    torch.manual_seed(0)
    torch.onnx.export(Fragile(offset), (torch.zeros(1, 3, *FRAME),), "net.onnx", dynamo=False)
    Path("mine.det").write_text(f"{SPEC}export {{ target = {target} }}")
    return detc(
        "tune", "mine.det", "-o", "out/tuned.det", "--images", "photos", *options, status=status
    )


@pytest.fixture
def fewer_bits_are_faster(monkeypatch):
    def speed_of(lab, trial):
        return 2.0 if trial.report.precision == "int8" else 1.0

    monkeypatch.setattr(trials.Laboratory, "speed_of", speed_of)


@pytest.mark.slow
def test_it_spares_layers_until_int8_verifies(photos, fewer_bits_are_faster):
    out = tuned().out
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert any(row.startswith("int8 2.00x") and "failed" in row for row in rows), out
    assert any(row.startswith("* int8, sparing") for row in rows), out
    assert "neither calibrated nor searched on" in out and "box AP" not in out
    export = read_spec("out/tuned.det").settings.export
    assert (export.precision, export.target) == ("int8", "onnxruntime")
    assert any(is_named("/weak/Conv", pattern) for pattern in export.keep_float)
    assert not any(is_named("/first/Conv", pattern) for pattern in export.keep_float)
    assert 'extend "../mine.det"' in Path("out/tuned.det").read_text()
    detc("fmt", "out/tuned.det", "--check")
    detc("compile", "out/tuned.det", "--verify", "--images", "photos")


@pytest.mark.slow
def test_a_model_that_bears_int8_is_tried_with_its_early_layers_too(photos, monkeypatch):
    def speed_of(lab, trial):
        return 1 + list(trial.settings.values()).count("int8")

    monkeypatch.setattr(trials.Laboratory, "speed_of", speed_of)
    assert "*  int8, early layers too" in (out := tuned(offset=0).out), out
    assert read_spec("out/tuned.det").settings.export.early_layers == "int8"
    detc("compile", "out/tuned.det", "--verify", "--images", "photos")


@pytest.mark.slow
@pytest.mark.parametrize(("options", "chosen"), [((), "fp16"), (("--precision", "int8"), "int8")])
def test_int8_that_cannot_be_timed_is_chosen_only_on_request(options, chosen, photos, monkeypatch):
    monkeypatch.setattr(trials.Laboratory, "speed_of", lambda lab, trial: None)
    out = tuned(*options, target="tensorrt_rtx", offset=0).out
    assert read_spec("out/tuned.det").settings.export.precision == chosen
    assert ("int8: its gain cannot be measured" in out) == (chosen == "fp16")
    assert "early layers" not in out


@pytest.mark.slow
def test_precision_limits_the_search_and_portable_is_told_of_gpus(photos, fewer_bits_are_faster):
    out = tuned("--precision", "fp32", target="portable", offset=0).out
    assert read_spec("out/tuned.det").settings.export.precision == "fp32"
    assert "int8" not in out and "For a GPU, set the spec's `target`" in out


@pytest.mark.slow
def test_ctrl_c_leaves_the_best_so_far(photos, monkeypatch):
    def interrupted(lab, label, settings):
        if settings:
            raise KeyboardInterrupt
        return tried(lab, label, settings)

    tried = trials.Laboratory.tried
    monkeypatch.setattr(trials.Laboratory, "tried", interrupted)
    assert "interrupted" in tuned().out
    assert read_spec("out/tuned.det").settings.export.precision == "fp32"
    assert not Path("out/tuned.calibration").exists()


@pytest.mark.slow
def test_it_keeps_to_its_time_and_says_what_it_could_not_measure(photos):
    out = tuned("--minutes", 0, target="cuda").out
    assert "The time ran out" in out and "Speed was not measured" in out
    assert "exists already" in tuned(status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--tighten-bounds",)])
def test_bounds_are_lowered_only_on_request(options, photos, monkeypatch):
    monkeypatch.setattr(trials.Laboratory, "speed_of", lambda lab, trial: 1 + len(trial.settings))
    tuned("--precision", "fp32", *options)
    assert ("rounds" in Path("out/tuned.det").read_text()) == bool(options)
