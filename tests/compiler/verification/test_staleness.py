"""A file that the spec would not give today is never verified, whatever the pictures show."""

import copy
import shutil
from dataclasses import replace

import pytest

from detc.compiler import verify
from detc.compiler.driver.job import Job
from detc.compiler.spec import vocabulary
from detc.compiler.verification.compiled import staleness
from detc.compiler.verification.compiled.staleness import differences
from detc.runtime.model.stored import read_model
from support import zoo
from support.cases import DEMO_PICTURES, ROOT, Case, shared

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("preprocess.crop.left=0", "`preprocess.crop` = off, not (top = 0, left = 0,"),
        ("postprocess.only=[0,1,2,3,4]", "`postprocess.only.classes` = nothing, not [0, 1,"),
        ("model.norm_eps=1.0001e-5", "`norm_eps` = 1e-05, not 1.0001e-05"),
        ("postprocess.limit=31", "`postprocess.limit.n` = 30, not 31"),
        ("postprocess.nms.rounds=33", "`postprocess.nms.rounds` = 32, not 33"),
        ("postprocess.nms.agnostic=true", "`postprocess.nms.agnostic` = false, not true"),
        ("export.target=tensorrt", "`export.target` = portable, not tensorrt 8.6"),
        ("export.forbid=[Abs]", "`export.forbid` = [], not"),
        ("model.anchors.sizes=[[16,22],[40,54]]", "other anchors"),
    ],
)
def test_a_setting_that_the_file_lacks_is_named(setting, words):
    report = shared("retina").verify(overrides=[setting])
    assert report.verdict == "failed" and words in report.reasons[0], report


def test_a_setting_that_only_the_file_has_is_named():
    case = shared("retina", "postprocess.only=[0,1,2,3,4]")
    report = case.verify(compiled=case.path, overrides=[])
    assert report.matched == report.detections
    assert str(report).startswith("failed: the model is stale")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m.head.regression_head.bbox_reg.bias.data.add_(1e-7), "other weights"),
        (lambda m: setattr(m.box_coder, "weights", (1, 1, 1, 1.000001)), "other box coding"),
        (lambda m: setattr(m.backbone.first[1], "eps", 1.0001e-5), "`norm_eps`"),
    ],
)
def test_a_change_of_the_model_is_named(change, words):
    change(model := copy.deepcopy(zoo.model("retina")))
    case = shared("retina")
    report = verify(case.spec, model, compiled=case.compiled, images=case.pictures())
    assert report.matched == report.detections and words in report.reasons[0]


def test_other_calibration_pictures_are_named(tmp_path):
    shutil.copy(DEMO_PICTURES / "one.jpg", tmp_path)
    case = Case("retina", "export.precision=int8", f"export.calibration={tmp_path}")
    assert not case.verify().reasons
    shutil.copy(DEMO_PICTURES / "few.jpg", tmp_path / "one.jpg")
    assert "other calibration pictures" in case.verify().reasons[0]


def test_another_way_to_write_the_same_is_no_difference():
    same = ["model.norm_eps=1e-5", "preprocess.crop=off", "postprocess.only=off", "export.opset=17"]
    assert shared("retina").verify(overrides=[*same, "model.anchors.ratios=[0.5,1,2]"])


def test_a_model_of_format_1_is_held_to_its_own_spec():
    case = Case("mask", "proposals.nms.rounds=12", "postprocess.nms.rounds=8")
    stored = read_model(ROOT / "tests" / "runtime" / "format-1.onnx").metadata

    def stale(*settings):
        wanted = Job(case.spec, case.model, [*case.settings, *settings]).translation
        # The zoo's weights round differently on each CPU.
        return differences(replace(wanted, weights_sha256=stored.weights_sha256), stored)

    assert stale() == []
    assert stale("model.norm_eps=0") == ["`model.norm_eps` = nothing, not 0.0"]


def test_a_key_is_compared_unless_it_is_marked():
    """A new key must make a model stale, or be added here with its reason in the schema."""
    keys = (key for key in vocabulary.all_keys() if not vocabulary.is_section(key))
    spared = {vocabulary.leaf(key) for key in keys if not vocabulary.is_compared(key)}
    assert spared == {
        *("architecture", "transformers", "onnx", "factory", "weights", "weights_key"),
        *("trust_pickle", "detector", "classes", "top", "left", *vocabulary.names("input")),
        *("function", "layout", "output", "prototypes", "form", "threshold"),
        *("target", "version", "precision", "outputs", "adjustable", "processor", "arguments"),
        *("class_scores", "each", *vocabulary.names("family")),
    }


SOURCE = """
import torch
from torch import nn

GAIN = torch.tensor([1.0, 1.0, 1.0])

def brightened(x):
    return x * GAIN[:, None, None]  # a helper

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.steps = nn.Conv2d(3, 5, 16, 16), None

    def forward(self, x):
        rows = self.conv(brightened(x)).flatten(2).transpose(1, 2)
        if self.steps is None:
            self.steps = torch.arange(16.0)[:, None] / 100
        rows[..., :2] += self.steps
        return rows[..., :4].clamp(max=50), rows[..., 4:].sigmoid()
"""
MODULE = """model { factory = "net.py:Net" classes = 1 } input { height = 64 width = 64 }
head { boxes(0, format = cxcywh, strides = [16]) scores(1) }
postprocess { threshold(0.3) nms(off) limit(16) }"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    (file := tmp_path_factory.mktemp("module") / "net.py").write_text(SOURCE)
    case = Case(None, text=MODULE.replace("net.py", str(file)))
    assert case.compiled
    return case, file


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("# a helper", "# reworded", False),
        ("rows", "table", False),
        ("16), None", "16), torch.arange(16.0)[:, None] / 100", False),
        ("max=50", "max=60", True),
        ("[1.0, 1.0, 1.0]", "[1.0, 1.0, 1.00001]", True),
        ("x * GAIN", "x.relu() * GAIN", True),
    ],
)
def test_a_module_is_stale_by_what_its_python_computes(old, new, is_stale, module):
    """None of these changes shows in the pictures."""
    case, file = module
    file.write_text(SOURCE.replace(old, new))
    report = case.verify()
    assert report.matched == report.detections > 0
    assert report.reasons == ["the model is stale: it was compiled with other code"] * is_stale


def test_another_torch_leaves_the_code_to_the_pictures(module, monkeypatch):
    case, file = module
    file.write_text(SOURCE.replace("max=50", "max=60"))
    monkeypatch.setattr(staleness, "version", lambda name: "9.9")
    assert "could show a change in the model's code" in case.matches().notes[0]


def test_a_backbones_python_makes_a_detector_stale(monkeypatch):
    case, forward = shared("retina"), zoo.Backbone.forward
    assert case.compiled
    monkeypatch.setattr(zoo.Backbone, "forward", lambda self, x: forward(self, x.clamp(-99, 99)))
    report = case.verify()
    assert report.matched == report.detections and "other code" in report.reasons[0]
