"""One call, from a model in memory."""

import os
import pickle
from pathlib import Path

import pytest
import torch
import transformers
import ultralytics

from detc.compiler import Compiled, NotVerified, compile, export, verify
from detc.runtime import DetcError, Detector
from detc.specs.demo.model import build
from support import zoo
from support.cases import DEMO, DEMO_PICTURES, demo
from support.detrs import NAMES, saved
from support.pictures import picture
from support.yolos import FRAME, SIZE, built, exported

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def test_a_mask_rcnn_and_all_that_follows_from_it():
    model, names = zoo.model("mask"), ["none", "<b>a", "b", "c", "d"]
    names = names[: model.roi_heads.box_predictor.cls_score.out_features]
    compiled = export(model, [picture(0), picture(1)], classes=names, target="onnxruntime")
    assert compiled.report.verdict == "verified" and compiled.report.worst.mask > 0
    assert "target = onnxruntime" in compiled.spec and not list(Path().iterdir())
    assert verify(compiled, images=[picture(2)]).verdict == "verified"

    (found,) = Detector(compiled)([picture(0)])
    table = found._repr_html_()
    assert table.count("<tr>") == min(len(found), 50) + 1 > 1 and "<b>" not in table
    assert (
        compiled._repr_html_().startswith("<iframe sandbox")
        and "<h1>" not in compiled._repr_html_()
    )

    Path("mine.det").write_text(compiled.spec)
    assert verify(
        "mine.det", model, compiled=pickle.loads(pickle.dumps(compiled)), images=[picture(0)]
    )


def test_a_detr_with_a_processor_that_was_never_saved():
    model = transformers.AutoModelForObjectDetection.from_pretrained(saved("detr"))
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 96})
    compiled = export(model, [picture(0), picture(1, 40, 50)], processor=processor, size=(60, 80))
    assert compiled.report.verdict == "verified" and compiled.report.reference == "transformers"
    assert "min = 48" in compiled.spec and Detector(compiled).class_names == tuple(NAMES)


@pytest.mark.parametrize("kind", ["v8", "segment", "pose", "obb", "26", "26 obb"])
@pytest.mark.wide(keep="segment|pose|obb")
def test_a_yolo_is_held_to_its_own_predictor_and_left_alone(kind, here, monkeypatch):
    built(kind).save("mine.pt")
    Path("mine.onnx").write_text("an earlier export")
    yolo = ultralytics.YOLO("mine.pt")
    yolo.overrides["imgsz"] = SIZE
    weights, environment = list(yolo.model.state_dict()), dict(os.environ)
    monkeypatch.setattr("subprocess.check_output", lambda *_, **__: pytest.fail("an install"))

    compiled = export(yolo, [picture(seed, *FRAME) for seed in (0, 1)])
    report = compiled.report
    assert report.verdict == "verified" and report.own_code.matched > 5, report
    assert "pad(height = 64, width = 96" in compiled.spec  # as `predict` pads, and not a square
    assert (
        sorted(path.name for path in here.iterdir()) == ["mine.onnx", "mine.pt"]
        and yolo.predictor is None
    )
    assert Path("mine.onnx").read_text() == "an earlier export"
    assert list(yolo.model.state_dict()) == weights
    assert {
        k: v for k, v in os.environ.items() if "CUDA" in k or "ULTRA" in k
    }.items() <= environment.items()
    assert verify(compiled, images=[picture(2, *FRAME)]).verdict == "verified"


def test_what_does_not_pass_is_raised_with_its_report():
    with pytest.raises(NotVerified, match="the spec does not describe `predict`") as raised:
        yolo = built("v8")
        yolo.overrides["imgsz"] = SIZE
        export(yolo, [picture(0, *FRAME)], overrides=["model.color=bgr"])
    assert isinstance(raised.value.compiled, Compiled) and not raised.value.compiled.report


def test_a_path():
    compiled = export(
        DEMO, DEMO_PICTURES, precision="int8", overrides="verify.mismatch_tolerance=0.3"
    )
    assert compiled.report.precision == "int8" and compiled.report
    trusted = ["verify.description=trusted"]
    from_onnx = export(
        exported("v8"), [picture(0, *FRAME)], classes=list("abcde"), overrides=trusted
    )
    assert from_onnx.report.verdict == "faithful" and '["a", "b"' in from_onnx.spec


def test_verify_needs_no_overrides_repeated():
    case = demo("postprocess.threshold=0.3", "export.target=onnxruntime")
    assert verify(case.spec, compiled=case.compiled).verdict == "verified"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: export(build), "missing a required argument: 'images'"),
        (lambda: export(build, DEMO_PICTURES), "`model` is a torchvision detector.*not a function"),
        (lambda: export(DEMO, DEMO_PICTURES, imgsz=640), "'imgsz': it takes `model`, `images`"),
        (lambda: export(DEMO, DEMO_PICTURES, size=640), "`size` is your frames' height and width"),
        (lambda: export(DEMO, picture(0)), "a list of pictures, not a ndarray"),
        (lambda: export(DEMO, []), "`images` is empty"),
        (lambda: export(DEMO, DEMO_PICTURES, classes=3), "`classes` is a list of names"),
        (lambda: export(DEMO, DEMO_PICTURES, precision=torch.half), "`precision` is a name"),
        (lambda: export(DEMO, DEMO_PICTURES, processor=1), "only for a transformers model"),
        (lambda: compile(torch.nn.ReLU()), r"there is `export\(model, images\)`"),
        (lambda: compile(DEMO, overrides={"a": 1}), "`overrides` is a list of texts"),
        (lambda: verify(DEMO, compiled=1), "`compiled` is a path or a `Compiled`"),
        (lambda: verify(DEMO, None, DEMO_PICTURES), "too many positional arguments"),
        (lambda: Detector(torch.nn.ReLU()), "`path` is a compiled model's path"),
        (lambda: Detector("m.onnx", conf=0.5), "'conf': it takes `path`"),
    ],
)
def test_a_wrong_call_is_shown_the_right_one(call, words):
    with pytest.raises(DetcError, match=f"{words}.*Call it as in `"):
        call()
