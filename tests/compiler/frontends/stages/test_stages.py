"""Stages on every kind of detector, frame and target."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from detc.compiler import SpecError, testing
from detc.compiler.driver import calibrating
from detc.runtime import Limit
from support import yolos
from support.cases import Case, shared
from support.commands import detc
from support.pictures import picture
from support.stages import BLANK, BOXES, FRAME, PICTURES, Second, export, stage, with_stages

pytestmark = pytest.mark.slow

SLICED = stage(
    "only([cat]) limit(5) box(snap = round)",
    "vector(flat, unit = true) classes(few, function = softmax) peaks(heat, refine = quarter)",
)
WARPED = stage(
    "limit(7) box(turn = [0, 1], angle = 20, shift = [0.1, -0.2], aspect = grow, scale = 1.3)",
    """points(points, count = 3, values = 3, third = depth, at = (xy + 1) * canvas)
    values([few, points], function = sigmoid) text(steps, alphabet = "abcd", blank = 2)""",
    "color = bgr",
)
SIMCC = stage("least(5) threshold(0.7) limit(8) box()", "peaks([xs, ys], form = simcc)")
UPRIGHT = stage("limit(4) box(scale = 1.2)", "vector(flat) points(points, count = 3, values = 3)")


def every_reader(folder, *settings):
    return with_stages(folder, *settings, a=SLICED, b=WARPED, c=SIMCC)


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    return every_reader(tmp_path_factory.mktemp("static"))


def test_it_is_static_and_builds(static):
    testing.assert_static(static.compiled)
    testing.assert_builds(static.compiled, "tensorrt_rtx")
    report = static.verify([*PICTURES, BLANK])
    assert report.verdict == "faithful" and "Loop" not in static.ops, report
    assert {name: each.matched for name, each in report.stages.items()} == {
        "a": 10,
        "b": 14,
        "c": 8,
    }


def test_row_i_is_of_detection_i(static):
    (found,) = static.detector(PICTURES[:1])
    assert found.stages["a"].ran.tolist() == [True, False, True, True, True, True, False]
    assert found.stages["c"].ran.tolist() == [True] * 4 + [False] * 3
    assert np.allclose(np.linalg.norm(found.stages["a"].vector, axis=1), found.stages["a"].ran)
    assert all(np.isfinite(part).all() for part in found._parts().values())
    np.testing.assert_allclose(found.values, BOXES[:, :2] / 10, rtol=1e-6)


def test_its_tensors_have_their_names(static):
    shapes = {tensor.name: tensor.shape[2:] for tensor in static.stored.metadata.output_tensors}
    assert {name: shape for name, shape in shapes.items() if name[:2] in ("a_", "b_")} == {
        "a_ran": (),
        "a_vector": (24,),
        "a_classes": (),
        "a_scores": (),
        "a_keypoints": (3, 3),
        "a_keypoint_scores": (3,),
        "b_ran": (),
        "b_values": (13,),
        "b_keypoints": (3, 3),
        "b_keypoint_scores": (3,),
        "b_text": (8,),
    }


@pytest.mark.parametrize(
    "settings",
    [
        "export.target=onnxruntime input.batch=3 input.color=bgr input.layout=nchw",
        "export.target=openvino input.batch=2 input.format=nv12",
        "input.format=yuyv input.batch=2",
        "input.dtype=float32 input.range=255 preprocess.crop.left=10",
        "export.precision=fp16 export.target=tensorrt_rtx",
    ],
)
def test_other_frames_and_targets(settings, here):
    case = every_reader(here, *settings.split())
    backend = "openvino" if "openvino" in settings else None
    report = case.verify([PICTURES[0], BLANK, PICTURES[1]], backend=backend)
    assert report.to_dict()["checks"]["stages"] == "passed" and report.stages["b"].crops >= 14, (
        report
    )
    assert ("Loop" in case.ops) == ("=onnxruntime" in settings or "openvino" in settings)


def behind(case, folder, text, *settings):
    export(Second(), folder / "second.onnx", (32, 24), Second.OUTPUTS)
    (folder / "stage.det").write_text(text)
    each = f"postprocess.each.next={folder}/stage.det"
    return Case(case.model, *case.settings, *settings, each, text=case.spec.read_text())


def test_behind_torchvision(here):
    case = behind(shared("keypoint"), here, WARPED, "export.target=onnxruntime")
    report = case.matches()
    assert report.verdict == "faithful" and report.parts_not_checked == ["stage `next`"]
    assert report.stages["next"].matched > 3 and "give each stage's spec a" in str(report)


def test_behind_rotated_boxes(here):
    case = behind(yolos.yolo("obb"), here, UPRIGHT, "export.target=onnxruntime")
    assert case.matches([picture(0, *yolos.FRAME)]).stages["next"].matched == 4


def test_a_batch_of_one_is_freed(static):
    assert not any(step.takes_one_crop for step in static.program.stages)


class Mixing(Second):
    """Its shapes would allow a batch, in which one crop then changes the others."""

    def forward(self, x):
        return super().forward(x - x.mean())


def test_a_network_that_mixes_its_crops_gets_them_one_by_one(here):
    case = with_stages(here, second=Mixing(), a=UPRIGHT)
    assert case.program.stages[0].takes_one_crop and case.verify(PICTURES)


class Overflowing(nn.Module):
    OUTPUTS = ("flat",)

    def forward(self, x):
        return torch.log(x.flatten(1).amax(1, keepdim=True) + 1.9)  # NaN for a black crop


@pytest.mark.parametrize(("limit", "hit"), [(3, 0), (7, Limit.NON_FINITE)])
def test_only_a_live_crop_sets_the_bit_for_nan(limit, hit, here):
    text = stage(f"limit({limit}) box(snap = round)", "classes()")
    case = with_stages(here, second=Overflowing(), a=text)
    bits = [
        case.run({"images": pixels[None]})["limits_hit"].item() for pixels in (PICTURES[0], BLANK)
    ]
    assert bits == [hit, 0]


def test_int8_calibrates_on_real_crops_only(here, monkeypatch):
    (here / "photos").mkdir()
    for number, pixels in enumerate([BLANK, *PICTURES]):
        Image.fromarray(pixels).save(here / "photos" / f"{number}.png")
    fed, calibrate = [], calibrating.calibrate

    def counting(model, goal, batches):
        fed.append(batches := list(batches))
        return calibrate(model, goal, batches)

    monkeypatch.setattr(calibrating, "calibrate", counting)
    int8 = "export.precision=int8", f"export.calibration={here}/photos", "export.early_layers=int8"
    case = with_stages(here, *int8, "export.target=onnxruntime", a=UPRIGHT)
    assert b"QuantizeLinear" in case.stored.data
    assert list(map(len, fed)) == [3, 2 * 4]
    assert 0 < case.verify(PICTURES).stages["a"].worst["vector"] < 0.1

    idle = with_stages(here, *int8, a=UPRIGHT.replace("limit", "threshold(0.99) limit"))
    with pytest.raises(SpecError, match="has nothing to run on"):
        _ = idle.compiled


def test_tf32_is_not_allowed_to_round_a_stage(here):
    half = "export.precision=fp16", "export.target=cuda"
    assert with_stages(here, *half, a=UPRIGHT).stored.metadata.allows_tf32
    assert not with_stages(here, half[1], a=UPRIGHT).stored.metadata.allows_tf32


def test_it_shows_in_explain_and_bench(static):
    assert "postprocess.each.b      RunStage(" in detc("explain", static.spec).out
    assert "postprocess.each.b" in detc("bench", static.path, "--runs", 2).out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (stage("box()", "vector(flat)"), r"add `limit\(16\)`"),
        (stage("limit(2)", "vector(flat)"), "what to cut out"),
        (stage("limit(2) box() align(arcface)", "vector(flat)"), "exclude each other"),
        (stage("limit(2) box()", ""), "what the outputs mean"),
        (stage("limit(2) box()", "vector()"), "has 7 outputs"),
        (stage("limit(2) box(snap = round, turn = [0, 1])", "vector(0)"), "a slice is upright"),
        (stage("limit(2) box(turn = [0, 5])", "vector(0)"), "gives 5 keypoints"),
        (stage("limit(2) align([[1, 2], [3, 4]])", "vector(0)"), "this has 2 points"),
        (stage("limit(2) align(arcface)", "vector(0)"), "no form for a crop of 32x24"),
        (stage("limit(2) only([cta]) box()", "vector(0)"), "did you mean `cat`"),
        (stage("limit(2) box()", "classes(few)", "classes = 3"), "`model` has 3 classes"),
        (stage("limit(2) box()", "points(flat, count = 5)"), "these are 10 numbers"),
        (stage("limit(2) box()", "peaks(flat)"), "a heatmap is"),
        (stage("limit(2) box()", 'text(steps, alphabet = "abc")'), "are 4 columns"),
        (stage("limit(2) box()", 'text(steps, alphabet = "no.txt")'), "no.txt"),
        (stage("limit(2) box()", "vector(0)", size=(40, 40)), r"resize\(height = 32, width = 24\)"),
        (stage("limit(2) box()", "vector(0)", more="export { opset = 18 }"), "has no `export`"),
        (f"input {{ height = {FRAME[0]} width = 9 }}", "is no stage"),
    ],
    ids=lambda text: text[:30] if len(text) < 50 else "",
)
def test_what_is_wrong_in_a_stage(text, words, here):
    with pytest.raises(SpecError, match=words):
        _ = with_stages(here, a=text).program


def test_what_is_wrong_around_a_stage(here):
    with pytest.raises(SpecError, match="cannot be called `detection`"):
        _ = with_stages(here, detection=UPRIGHT).program
    with pytest.raises(SpecError, match="no place for a stage"):
        _ = with_stages(here, "export.outputs=packed", a=UPRIGHT).program
    assert not with_stages(here, "postprocess.each.a=off", a=UPRIGHT).program.stages
    detc("check", "a.det")
    assert "which needs a detector" in detc("compile", "a.det", "-o", "a.onnx", status=2).err


def test_onnx_runtime_finds_a_stages_weights_in_its_loop(here):
    case = with_stages(here, "export.target=onnxruntime", a=stage("limit(2) box()", "vector(flat)"))
    (loop,) = (node for node in case.compiled.proto.graph.node if "each.a/Loop" in node.name)
    body = loop.attribute[0].g
    weights = {node.input[1] for node in body.node if node.op_type == "Conv"}
    assert weights and weights <= {tensor.name for tensor in body.initializer}
