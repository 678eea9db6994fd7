"""What `verified` means for a model that has no library to ask."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn

from detc.compiler import verify
from detc.compiler.driver.job import Job
from detc.compiler.reference import NO_SLACK
from detc.compiler.reference.steps import selection
from detc.runtime import DetcError, DetcWarning
from support.cases import ROOT, Case
from support.commands import detc
from support.pictures import picture
from support.published import Host, case_for
from support.publishers import PUBLISHERS
from support.stages import export
from support.standins import FRAME, standin

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

PICTURES = [picture(seed, *FRAME) for seed in (0, 1)]
UNCHECKED = "but nothing outside the spec confirms the description"


def person(*settings, file=None):
    return case_for("yolox_person", file or standin("yolox_person"), FRAME, *settings)


def publisher(rgb):
    return PUBLISHERS["yolox_person"](Host(standin("yolox_person")), rgb, False)[:3]


def first_line(report):
    return str(report).splitlines()[0]


def test_the_first_line_says_whether_the_description_was_checked():
    alone, checked = (person().verify(PICTURES, reference=own) for own in (None, publisher))
    assert alone and first_line(alone).endswith(UNCHECKED) and UNCHECKED in alone.to_html()
    assert (alone.verdict, checked.verdict) == ("faithful", "verified")
    assert UNCHECKED not in str(checked)
    assert checked.own_code.matched == checked.own_code.detections == checked.detections > 10


@pytest.mark.parametrize(
    "slip",
    [
        "model.color=rgb",
        "preprocess.resize.filter=area",
        "preprocess.pad.place=center",
        "head.grid.strides=[32,16,8]",
        "postprocess.nms.iou=0.1",
        "postprocess.threshold=0.9",
        "postprocess.restore.scale=actual",
    ],
)
def test_a_wrong_description_passes_alone_and_fails_against_your_code(slip):
    case = person(slip)
    assert case.verify(PICTURES).verdict == "faithful"
    report = case.verify(PICTURES, reference=publisher)
    assert report.verdict == "failed" and "does not describe `publisher`" in first_line(report)
    assert "`color`" in first_line(report) and "norm_eps" not in str(report)


def test_boxes_alone_do_not_vouch_for_keypoints():
    def faces(rgb):
        return PUBLISHERS["yolov8face"](Host(standin("yolov8face")), rgb, False)

    def with_points(rgb):
        return dict(zip(("boxes", "scores", "labels", "keypoints"), faces(rgb), strict=True))

    right = case_for("yolov8face", standin("yolov8face"), FRAME)
    wrong = case_for("yolov8face", standin("yolov8face"), FRAME, "head.keypoints.at=xy*1000")
    report = wrong.verify(PICTURES, reference=lambda rgb: faces(rgb)[:3])
    assert report.verdict == "faithful" and first_line(report).endswith("of its keypoints")
    assert wrong.verify(PICTURES, reference=with_points).verdict == "failed"
    assert right.verify(PICTURES, reference=with_points).verdict == "verified"


class Knives(nn.Module):
    """A trained YOLOv8n's boxes. The first two have an IoU of 0.7002, and the last two of 0.92."""

    def __init__(self, label):
        super().__init__()
        self.rows = torch.zeros(1, 3, 84)
        self.rows[0, :, :4] = torch.tensor(
            [
                [572.92, 99.287, 598.92, 240.15],
                [572.327, 98.26, 599.83, 288.43],
                [572.5, 95, 601, 290],
            ]
        )
        self.rows[0, :, 4 + label] = torch.tensor([0.63, 0.52, 0.45])

    def forward(self, x):
        return self.rows + 0 * x.mean()


@pytest.mark.parametrize(
    ("label", "iou", "in_the_spec", "verdict"),
    [(43, 0.7, 0.7, "verified"), (43, 0.7, 0.69, "failed"), (0, 0.701, 0.698, "failed")],
)
def test_an_nms_that_moves_the_classes_apart_may_tie(label, iou, in_the_spec, verdict):
    def predict(rgb):
        boxes, scores = knives.rows[0, :, :4], knives.rows[0, :, 4 + label]
        kept = torchvision.ops.nms(boxes + 7680 * label, scores, iou)
        assert kept.tolist() == [0, 1]
        return boxes[kept], scores[kept], [label] * 2

    export(knives := Knives(label), "knives.onnx", (480, 640))
    spec = f"""model {{ onnx = "{Path("knives.onnx").resolve()}" classes = 80 }}
        head {{ boxes() scores() layout = rows }} input {{ height = 480 width = 640 }}
        postprocess {{ threshold(0.25) nms(iou = {in_the_spec}) limit(8) }}"""
    pictures = [picture(seed, 480, 640) for seed in range(4)]
    report = Case(None, text=spec).verify(pictures, reference=predict)
    assert report.verdict == verdict
    assert ("4 of 8 match the spec's model, with a tie in 4 pictures" in str(report)) == bool(
        report
    )


def test_whole_pixels_and_tensors():
    def cut_off(rgb):
        boxes, scores, labels = map(torch.tensor, publisher(rgb))
        return boxes.int(), scores.requires_grad_(), labels.float()

    report = person().verify(PICTURES, reference=cut_off)
    assert report and "whole pixels" in str(report)


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        (None, "no three arrays"),
        (([[1, 2, 3]], [0.5], [0]), r"gave \[1, 3\], \[1\], \[1\]"),
        (([[1, 2, 3, 4]], [0], [0.5]), "not whole"),
        ({"boxes": [], "scores": []}, "no three arrays"),
        ({"boxes": [[1, 2, 3, 4]], "scores": [1], "labels": [0], "masks": [1, 0]}, "no `masks`"),
    ],
)
def test_a_reference_that_gives_something_else(returned, words):
    with pytest.raises(DetcError, match=words):
        person().verify(PICTURES, reference=lambda rgb: returned)


def test_a_reference_that_finds_nothing_fails():
    assert person().verify(PICTURES, reference=lambda rgb: ([], [], [])).verdict == "failed"


@pytest.fixture
def folder(here):
    (here / "pictures").mkdir()
    for number, pixels in enumerate(PICTURES):
        Image.fromarray(pixels).save(f"pictures/{number}.png")
    case = person()
    settings = "".join(f" --set {setting}" for setting in case.settings).split()
    (here / "a.det").write_text(case.spec.read_text())
    settings += ["--set", "verify.description=trusted"]
    return ["a.det", *settings, "--images", "pictures"]


def test_a_reference_from_the_spec_or_the_command_line(folder, here):
    (here / "mine.py").write_text(
        f"import runpy; print('hello')\npredict = runpy.run_path({__file__!r})['publisher']\n"
        "def broken(rgb):\n    return 1 / 0\n"
    )
    assert "your code: " in detc("compile", *folder, "--reference", "mine.py:predict").out
    assert detc("verify", *folder, "--reference", "mine.py:predict", "--json").json["own_code"]
    with (here / "a.det").open("a") as spec:
        spec.write('\nverify { reference = "mine.py:broken" }')
    message = detc("verify", *folder, status=2).err
    assert "`broken` raised ZeroDivisionError" in message and "mine.py, line 4" in message
    assert "is an input" in detc("verify", *folder, "--report", "mine.py", status=2).err


def test_labels_confirm_a_description_only_with_an_ap_to_reach(folder):
    detc("compile", *folder, "-o", "a.onnx")
    detc("run", "a.onnx", "pictures", "--yolo", "labels")
    sound = detc("verify", *folder, "--annotations", "labels", "--json").json
    assert sound["ap"]["box"]["compiled"] > 50 and sound["verdict"] == "faithful"
    for goal, verdict in (
        (["--set", "verify.min_ap=50"], "verified"),
        (["--set", "verify.min_ap=0"], "faithful"),
        (["--baseline", "a.onnx"], "verified"),
    ):
        assert detc("verify", *folder, "--annotations", "labels", *goal).out.startswith(verdict)
    turned = ["--set", "head.grid.strides=[32,16,8]", "--annotations", "labels"]
    assert "the description is wrong" in detc("verify", *folder, *turned, status=1).out


def with_names(names, **about):
    proto = onnx.load(standin("nanodet"))
    onnx.helper.set_model_props(proto, {"names": repr(names)} | about)
    onnx.save(proto, "named.onnx")
    return Path("named.onnx").resolve()


def test_names_that_the_file_has_elsewhere_fail():
    names = [f"n{label}" for label in range(80)]
    file = with_names(dict(sorted(enumerate(names), key=lambda pair: str(pair[0]))))

    def verified(ours):
        return case_for("nanodet", file, FRAME, f"model.classes={json.dumps(ours)}").verify(
            PICTURES
        )

    assert verified(["renamed", *names[1:]])
    with pytest.warns(DetcWarning, match="`n0` is label 0 in the file, and 1 in `classes`"):
        report = verified(["n1", "n0", *names[2:]])
    assert first_line(report).startswith("failed: the classes are not the network's")
    detc("init", file)
    assert f"classes = [\n    {json.dumps(names[:12])[1:-1]}" in Path("named.det").read_text()


def test_the_files_names_may_include_the_background():
    proto = onnx.load(standin("retinaface"))
    onnx.helper.set_model_props(proto, {"names": "['background', 'face']"})
    onnx.save(proto, "named.onnx")
    case = case_for("retinaface", Path("named.onnx").resolve(), FRAME)
    assert not Job(case.spec, None, case.settings).translation.contradictions


def test_a_failure_of_an_ultralytics_file_names_its_padding():
    file = with_names({}, task="detect", imgsz="[320, 320]")
    report = case_for("nanodet", file, FRAME).verify(PICTURES, reference=publisher)
    assert "pads less" in first_line(report)


class Rows(nn.Module):
    def __init__(self, label=1, order=(0, 1), side=9.0):
        super().__init__()
        self.register_buffer("order", torch.tensor(order))
        self.register_buffer("side", torch.tensor(side), persistent=False)
        self.rows = nn.Parameter(
            torch.tensor([[4, 16, 14, 40, 0.9, label], [30, 9, 44, 40, 0.8, 0]])
        )

    def forward(self, x):
        rows = self.rows[self.order][None] + 0 * self.side * x.mean()
        return {"rows": rows, "spare": rows * 2}


def rows(model, *settings):
    text = """model { classes = ["BG", "RG"] } input { height = 64 width = 64 }
    head { boxes(rows) scores(rows) labels(rows) }
    postprocess { threshold([0.5, 0.6]) nms(off) limit(5) }"""
    return Case(model, *settings, text=text)


@pytest.mark.filterwarnings("ignore:.*never reads")
class TestFixedRows:
    def test_an_output_that_is_never_read_is_named(self):
        with pytest.warns(DetcWarning, match="never reads `spare`"):
            assert "note: `head` never reads `spare`" in str(rows(Rows()).matches())

    @pytest.mark.parametrize("changed", [{"order": (1, 0)}, {"side": 9.001}])
    def test_any_buffer_makes_it_stale(self, changed):
        case = rows(Rows())
        report = verify(case.spec, Rows(**changed), compiled=case.compiled, images=case.pictures())
        assert report.matched == report.detections and "other buffers" in report.reasons[0]

    def test_an_index_for_a_name_is_not_stale(self):
        assert rows(Rows()).verify(overrides=["head.boxes.output=0"])

    @pytest.mark.parametrize("label", [2, 900, -3])
    def test_a_label_past_the_classes(self, label):
        case = rows(Rows(label))
        assert case.detector(case.pictures(1))[0].names == [str(label), "BG"]
        only = rows(Rows(label), "postprocess.only=[0,1]")
        assert only.detector(case.pictures(1))[0].names == ["BG"]
        with pytest.raises(DetcError, match=f"gives label {label}, and `classes` has only 2"):
            case.verify()

    def test_yolo_labels_keep_a_class_called_bg(self, here):
        Image.fromarray(picture(0, 64, 64)).save("a.png")
        for names, kept in (('["BG","RG"]', 2), ('["background","RG"]', 1)):
            case = rows(Rows(), f"model.classes={names}")
            result = detc("run", case.path, "a.png", "--yolo", "y", "--force")
            assert len((here / "y" / "a.txt").read_text().splitlines()) == kept
            assert ("leaves out 1" in result.err) == (kept == 1)


def test_a_function_is_stale_by_what_it_computes(here):
    source = (ROOT / "specs" / "heads.py").read_text()
    (own := here / "heads.py").write_text(source)
    case = case_for(
        "yolofastestv2", standin("yolofastestv2"), FRAME, f"head.function={own}:yolofastestv2"
    )
    assert case.compiled
    own.write_text(source.replace("3 boxes", "three boxes").replace("coarse", "other"))
    assert case.verify(PICTURES)
    own.write_text(source.replace("12.64", "12.641"))
    assert "other columns or function" in case.verify(PICTURES).reasons[0]


def test_no_output_replaces_external_weights(here):
    proto = onnx.load(standin("yolox_person"))
    onnx.save(proto, "n.onnx", save_as_external_data=True, location="n.data", size_threshold=0)
    case, before = person(file=here / "n.onnx"), (here / "n.data").read_bytes()
    settings = [word for setting in case.settings for word in ("--set", setting)]
    assert "is an input" in detc("compile", case.spec, *settings, "-o", "n.data", status=2).err
    assert (here / "n.data").read_bytes() == before


def test_the_reference_looks_only_at_the_pairs_that_can_matter(monkeypatch):
    """Of 168,000 that pass, and with the result that all of them give."""
    case = case_for(
        "nanodet",
        standin("nanodet"),
        FRAME,
        "head.select=all",
        "postprocess.threshold=0",
        "postprocess.limit=20",
        "postprocess.nms.agnostic=false",
    )
    reference = Job(case.spec, None, case.settings).translation.reference
    few = reference.run(PICTURES[0])
    assert len(few.head.candidates(NO_SLACK).rows) < 10_000
    monkeypatch.setattr(selection, "_FIRST_PAIRS", 10**9)
    np.testing.assert_array_equal(
        few.rows.boxes.numbers, reference.run(PICTURES[0]).rows.boxes.numbers
    )
    case.matches(PICTURES)
