"""Networks of one convolution, in each layout that a `head` can describe."""

import cv2
import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from torch import nn
from torchvision import ops

from detc.compiler import SpecError, testing
from detc.compiler.driver.job import Job
from detc.runtime import Limit
from support.cases import Case
from support.commands import detc
from support.peers import same_rows
from support.pictures import picture

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

SIDE, STRIDES = 64, (8, 16, 32)
LETTERBOX = """
input { height = 75 width = 100 }
preprocess {
  resize(fit = [64, 64], round = down, filter = opencv)
  pad(height = 64, width = 64, fill = 114)
}
"""
SELECT = "postprocess { threshold(0.3) nms(iou = 0.45) limit(40) }"


class Grid(nn.Module):
    """Eight numbers for each cell of three levels, which `finish` turns into the outputs."""

    def __init__(self, finish, white=1):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.levels = nn.ModuleList(nn.Conv2d(3, 8, side, side) for side in STRIDES)
        self.finish, self.white = finish, white

    def forward(self, x):
        x = (x / self.white - 0.5) * 8
        return self.finish(
            torch.cat([level(x).flatten(2) for level in self.levels], 2).transpose(1, 2)
        )


def boxes_of(x):
    return torch.cat([x[..., :2].sigmoid(), x[..., 2:4].sigmoid() / 2], -1)


def yolox(x):
    return torch.cat([x[..., :4] / 2, x[..., 4:].sigmoid()], -1)


def export(module, path="net.onnx", **options):
    example = (torch.zeros(1, 3, SIDE, SIDE),)
    torch.onnx.export(module, example, path, dynamo=False, output_names=["output"], **options)
    return path


def described(module, head, *settings, model="classes = 3", steps=SELECT):
    return Case(
        module, *settings, text=f"model {{ {model} }} {LETTERBOX} head {{ {head} }} {steps}"
    )


YOLOX = "boxes(output, format = cxcywh, strides = [8, 16, 32]) objectness(output) scores(output)"


def from_file(here, head=YOLOX, *settings):
    model = f'onnx = "{here}/net.onnx" classes = 3 color = bgr range = 255'
    return described(None, head, *settings, model=model)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_yolox_against_its_usual_host(here):
    export(network := Grid(yolox, white=255), opset_version=11)
    case = from_file(
        here,
        YOLOX,
        "postprocess.restore.scale=nominal",
        "postprocess.restore.clip=false",
        "input.height=77",
    )
    pixels, canvas = picture(0, 77, 100), np.full((SIDE, SIDE, 3), 114, np.float32)
    canvas[:49] = cv2.resize(pixels[..., ::-1], (64, 49))
    rows = network(torch.tensor(canvas).permute(2, 0, 1)[None])[0].detach()
    cells = torch.tensor(
        [(x, y, s) for s in STRIDES for y in range(64 // s) for x in range(64 // s)]
    )
    sized = torch.cat([rows[:, :2] + cells[:, :2], rows[:, 2:4].exp()], 1) * cells[:, 2:]
    boxes = ops.box_convert(sized, "cxcywh", "xyxy") / 0.64
    scores, labels = (rows[:, 4:5] * rows[:, 5:]).max(1)
    kept = ops.batched_nms(boxes + 1000, scores, labels, 0.45)
    kept = kept[scores[kept] > 0.3][:40]
    same_rows(case.detector([pixels])[0], boxes[kept], scores[kept], labels[kept])
    case.sound()


LAYOUTS = {
    "classic YOLOv5": (
        lambda x: torch.cat([boxes_of(x) * SIDE, x[..., 4:].sigmoid()], -1),
        "boxes(format = cxcywh) objectness() scores()",
    ),
    "columns in another order": (
        lambda x: torch.cat([x[..., 4:], boxes_of(x)], -1).transpose(1, 2),
        "scores(function = sigmoid) objectness(function = sigmoid) "
        "boxes(format = cxcywh, units = fraction) select = all",
    ),
    "a dict": (
        lambda x: {"unused": x, "where": boxes_of(x), "what": x[..., 4:] * 2},
        "boxes(where, format = cxcywh, units = fraction) "
        "scores(what, function = softmax, background = first)",
    ),
    "a tuple with labels": (
        lambda x: (
            x[..., 5:].argmax(-1),
            ops.box_convert(boxes_of(x) * SIDE, "cxcywh", "xyxy"),
            x[..., 4].sigmoid(),
        ),
        "labels(0) boxes(1) scores(2)",
    ),
    "two plain outputs": (
        lambda x: (ops.box_convert(boxes_of(x) * SIDE, "cxcywh", "xyxy"), x[..., 5:].sigmoid()),
        "boxes(0) scores(1)",
    ),
    "formulas": (
        lambda x: torch.cat([x[..., 4:].sigmoid(), x[..., :4], x[..., :6]], -1),
        "grid(strides = [8, 16, 32]) objectness() scores() score = sqrt(objectness * class) "
        "boxes(order = yx, center = (cell + tanh(xy)) * stride, size = sigmoid(wh) * (30, 20)) "
        "keypoints(count = 2, order = yx, at = cell * stride - xy, function = sigmoid)",
    ),
    "a square": (
        lambda x: torch.cat([boxes_of(x) * SIDE, x[..., 5:].sigmoid()], -1)[:, :7].transpose(1, 2),
        "boxes(format = cxcywh) scores() layout = columns",
    ),
    "keypoints with no scores": (
        lambda x: torch.cat([boxes_of(x) * SIDE, x[..., 5:].sigmoid(), x[..., :4] * 30], -1),
        "boxes(format = cxcywh) scores() keypoints(count = 2, values = 2)",
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(name):
    finish, head = LAYOUTS[name]
    settings = ["preprocess.pad.place=center", "preprocess.normalize.mean=[0.02,0,0.01]"]
    case = described(Grid(finish), head, *settings)
    case.matches()
    (stored := case.spec.with_name("stored.det")).write_text(case.stored.metadata.spec)
    assert Job(stored, case.model).translation.traits == case.stored.metadata.traits


@pytest.mark.parametrize("select", ["best", "all"])
def test_top_only_and_no_nms(select):
    steps = "postprocess { threshold([0.2, 0.3, 0.1]) top(25) only([0, 2]) nms(off) limit(30) }"
    finish, head = LAYOUTS["classic YOLOv5"]
    report = described(Grid(finish), head, f"head.select={select}", steps=steps).matches()
    assert 0 < report.detections < 50 and not report.bounds


FUNCTION = """
from onnxscript import opset18 as op, script

@script()
def half(x):
    return op.Mul(x, 0.5)

@script()
def decode(rows):
    centres = op.Sigmoid(rows[:, :, 0:2]) * 64.0
    reach = half(op.Sigmoid(rows[:, :, 2:4]) * 32.0)
    return op.Concat(centres - reach, centres + reach, axis=2), op.Sigmoid(rows[:, :, 5:8])

@script()
def first_picture_only(rows, side: float = 64.0):
    own = op.Sigmoid(rows[0:1])
    corner = own[:, :, 0:2] * side
    points = op.Unsqueeze(own[:, :, 2:5], [2])
    return op.Concat(corner, corner + 9.0, axis=2), own[:, :, 5:8], points

@script()
def only_boxes(rows):
    return op.Identity(rows[:, :, 0:4])

def plain(rows):
    return rows
"""


def test_an_own_function_is_the_same_as_the_steps(here):
    (here / "head.py").write_text(FUNCTION)
    own = described(Grid(lambda x: x), f'function = "{here}/head.py:decode"', "input.batch=2")
    finish = LAYOUTS["keypoints with no scores"][0]
    steps = described(Grid(lambda x: finish(x)[..., :7]), "boxes(format = cxcywh) scores()")
    (theirs,) = steps.detector([picture(0)])
    same_rows(own.detector([picture(0)])[0], theirs.boxes, theirs.scores, theirs.labels)
    own.matches()
    testing.assert_static(own.compiled)


def test_a_function_with_keypoints_and_a_default_sees_one_picture_at_a_time(here):
    (here / "head.py").write_text(FUNCTION)
    head = f'function = "{here}/head.py:first_picture_only"'
    own = described(Grid(lambda x: x), head, "input.batch=2")
    first, second = own.detector(own.pictures())
    assert first.keypoints.shape[1:] == (1, 3) and first.scores[0] != second.scores[0]
    own.matches()


def test_merging_flags_any_candidate_that_was_left_out():
    finish, head = LAYOUTS["classic YOLOv5"]
    few = ["postprocess.nms.candidates=8", "postprocess.limit=2"]
    for merge, flags in (("none", 0), ("average", Limit.CANDIDATES)):
        case = described(Grid(finish), head, *few, f"postprocess.nms.merge={merge}")
        assert case.run({"images": picture(0)[None]})["limits_hit"] == flags


def test_a_formula_that_overflows_is_flagged():
    head = "boxes(size = exp(wh * 1000)) objectness() scores()"
    case = described(Grid(LAYOUTS["classic YOLOv5"][0]), head, "postprocess.restore.clip=false")
    assert case.run({"images": picture(0)[None]})["limits_hit"] & Limit.NON_FINITE


@pytest.mark.parametrize(
    ("head", "settings", "words"),
    [
        (
            "boxes() scores()",
            [],
            r"(?s)is \[1, 84, 8\].*4 for `boxes` \+ 3 for `scores`.*1 left over",
        ),
        ("boxes() scores()", ["model.classes=6"], "2 missing"),
        ("boxes(out) scores()", [], "no output `out`"),
        ("boxes(format = cxcywh, strides = [8]) objectness() scores()", [], "give 64 cells"),
        ("boxes()", [], "where the network gives its scores"),
        ('function = "HERE/head.py:plain"', [], "no onnxscript function"),
        ('function = "HERE/head.py:only_boxes"', [], r"must give boxes \[B,N,4\] and scores"),
        (
            "boxes() objectness() scores()",
            ["postprocess.masks=image"],
            "has no `postprocess.masks`",
        ),
    ],
)
def test_a_head_that_does_not_fit(head, settings, words, here):
    (here / "head.py").write_text(FUNCTION)
    with pytest.raises(SpecError, match=words):
        _ = described(Grid(lambda x: x), head.replace("HERE", str(here)), *settings).program


def test_a_square_output_asks_for_its_layout():
    with pytest.raises(SpecError, match="layout = rows"):
        _ = described(Grid(LAYOUTS["a square"][0]), "boxes() scores()").program


def test_each_missing_step_says_what_to_write(here):
    export(Grid(yolox))
    (here / "a.det").write_text('model { onnx = "net.onnx" } input { height = 9 width = 9 }')
    message = detc("check", "a.det", status=2).err
    for words in ("classes = 80", "threshold(0.25)", "nms(iou = 0.45)", "limit(100)", "head {"):
        assert words in message
    export(Grid(lambda x: x + torch.ones(84, 8)))
    with pytest.raises(SpecError, match=r"takes 64x64.*\n(.*\n)*.*resize\(fit = \[64, 64\]\)"):
        _ = from_file(here, YOLOX, "preprocess.resize=off", "preprocess.pad=off").program


def test_weights_in_another_file(here):
    proto = onnx.load(export(Grid(yolox, white=255)))
    onnx.save(proto, "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    from_file(here).matches()
    (here / "net.data").unlink()
    with pytest.raises(SpecError, match="keeps its weights in another file"):
        _ = from_file(here).program


@pytest.mark.parametrize(
    ("op_type", "domain", "words"),
    [
        ("NonMaxSuppression", "", "has NMS inside"),
        ("EfficientNMS_TRT", "TRT", "has NMS inside"),
        ("FusedGemm", "com.microsoft", "from `com.microsoft`"),
        ("Plugin", "", "has Plugin, which is not standard"),
        ("NonZero", "", "a static graph cannot hold"),
    ],
)
def test_what_a_file_may_not_hold(op_type, domain, words, here):
    proto = onnx.load(export(Grid(yolox)))
    proto.graph.node.append(helper.make_node(op_type, ["output"], ["more"], domain=domain))
    proto.graph.output[0].name = "more"
    onnx.save(proto, "net.onnx")
    with pytest.raises(SpecError, match=words):
        head = "boxes(format = cxcywh, strides = [8, 16, 32]) objectness() scores()"
        _ = from_file(here, head).program


def test_a_draft_for_an_unknown_file_is_marked_and_compiles(here):
    export(Grid(yolox, white=255))
    detc("init", "net.onnx", "--height", 75, "--width", 100)
    text = (here / "net.det").read_text()
    assert "`output` [1, 84, 8]" in text and "grid(strides = [8, 16, 32])" in text
    assert "CHECK:" in text
    detc("fmt", "net.det", "--check")
    Case(None, text=f'extend "{here}/net.det"').matches()


@pytest.mark.parametrize(
    "odd",
    [
        {"imgsz": "64x64"},
        {"imgsz": "[1, 3, 64, 64]"},
        {"task": "pose"},
        {"task": "segment"},
        {"task": "detection"},
        {"args": "[1]"},
    ],
    ids=str,
)
def test_metadata_that_does_not_fit_the_file_gives_a_marked_guess(odd, here):
    proto = onnx.load(export(Grid(yolox, white=255)))
    helper.set_model_props(proto, {"task": "detect", "names": "['a', 'b', 'c']"} | odd)
    onnx.save(proto, "net.onnx")
    detc("init", "net.onnx")
    text = (here / "net.det").read_text()
    assert "CHECK: a guess" in text and '["a", "b", "c"]' in text and "yolox.det" in text


def network():
    return Grid(LAYOUTS["classic YOLOv5"][0])


def test_a_factorys_weights_come_from_a_checkpoint(here):
    (trained := network()).levels[0].bias.data += 1
    torch.save({"model": trained.state_dict(), "ema": network().state_dict()}, "run.pt")
    model = f'factory = "{__file__}:network" weights = "{here}/run.pt" classes = 3'
    head = LAYOUTS["classic YOLOv5"][1]
    with pytest.raises(SpecError, match='`weights_key` to "model" or "ema"'):
        _ = described(None, head, model=model).program
    loaded = described(None, head, "model.weights_key=model", model=model)
    described(trained, head).matches(compiled=loaded.compiled)
