"""Ultralytics' exports, with the spec that `init` writes, against Ultralytics' own predictor."""

import re

import numpy as np
import onnx
import pytest
import torch
import ultralytics
from PIL import Image
from ultralytics.data.augment import LetterBox

from detc.compiler import testing
from support.cases import Case
from support.commands import detc
from support.peers import same_rows
from support.pictures import picture
from support.published import anonymous
from support.yolos import FRAME, KINDS, exported, predicted, yolo

pytestmark = pytest.mark.slow

PIXELS = picture(0, *FRAME)
PASTED = ["postprocess.masks=image", "postprocess.masks.threshold=0.5"]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not re.search("segment|obb", kind)])
def test_matches_the_predictor(kind):
    (found,), theirs = yolo(kind).detector([PIXELS]), predicted(kind, PIXELS)
    rows = same_rows(found, theirs.boxes.xyxy, theirs.boxes.conf, theirs.boxes.cls)
    if kind == "pose":
        np.testing.assert_allclose(found.keypoints[rows, :, :2], theirs.keypoints.xy, atol=0.05)
        np.testing.assert_allclose(found.keypoint_scores[rows], theirs.keypoints.conf, atol=1e-4)
    yolo(kind).matches()
    testing.assert_static(yolo(kind).compiled)


@pytest.mark.parametrize("frame", [FRAME, (131, 90)])
def test_masks_are_its_retina_masks(frame):
    case, pixels = (
        yolo("segment", *PASTED, f"input.height={frame[0]}", f"input.width={frame[1]}"),
        picture(0, *frame),
    )
    (found,), theirs = case.detector([pixels]), predicted("segment", pixels)
    shown = found.masks.any(axis=(1, 2))  # it drops a row whose mask is empty
    assert abs(found.boxes[shown] - theirs.boxes.xyxy.numpy()).max() < 0.05
    differing = found.masks[shown] != theirs.masks.data.numpy()
    assert differing.sum() <= 2 and theirs.masks.data.sum() > 1000
    case.matches()


@pytest.mark.wide
def test_masks_behind_an_nms():
    (ours,), (plain,) = (yolo(kind).detector([PIXELS]) for kind in ("segment with nms", "segment"))
    np.testing.assert_allclose(ours.masks, plain.masks, atol=1e-4)
    assert len(ours)


def test_a_box_mask_pastes_to_nearly_the_same():
    sizes = [f"input.height={FRAME[0]}", f"input.width={FRAME[1]}"]
    (small,), (whole,) = (yolo("segment", *s).detector([PIXELS]) for s in ([], [*PASTED, *sizes]))
    pasted = np.array([small.image_mask(row) > 0.5 for row in range(len(small))])
    assert (pasted & whole.masks).sum() > 0.8 * (pasted | whole.masks).sum()
    yolo("segment").matches()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (
            "segment",
            [*PASTED, "input.batch=2", "preprocess.crop.left=31", "postprocess.only=[1,2]"],
        ),
        ("pose", ["input.batch=2", "preprocess.crop.top=9", "export.target=onnxruntime"]),
        ("free axes", ["input.batch=2", "input.color=bgr", "export.target=openvino"]),
        ("26 end to end", ["input.batch=2", "input.dtype=float32", "export.target=cuda"]),
    ],
)
@pytest.mark.wide(keep="segment.*")
def test_other_settings(kind, settings):
    backend = "openvino" if "export.target=openvino" in settings else None
    yolo(kind, *settings).matches(backend=backend)


@pytest.mark.parametrize("settings", [[], ["export.precision=fp16"]], ids=["fp32", "fp16"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.wide(keep="segment-fp16")
def test_builds_in_tensorrt(kind, settings):
    testing.assert_builds(yolo(kind, *settings).compiled, "tensorrt_rtx")


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_below_fp32(precision, tmp_path):
    for seed in range(10, 14):  # calibration needs pictures like those that follow
        Image.fromarray(picture(seed, *FRAME)).save(tmp_path / f"{seed}.png")
    case = yolo("v8", f"export.precision={precision}", f"export.calibration={tmp_path}")
    report = case.verify(case.pictures(6))
    assert report.matched > 0.7 * report.detections > 0
    # Random weights bear int8 less well than trained ones, and may drift too far to pass.
    assert report or (precision == "int8" and all("drift" in own for own in report.reasons)), report


def test_a_pickle_is_sent_to_the_export_command(here):
    model = ultralytics.YOLO("yolov8n.yaml").model
    torch.save({"model": model, "train_args": {"imgsz": 320}}, "best.pt")
    message = detc("init", "best.pt", status=2).err
    assert "`yolo export model=best.pt format=onnx`" in message and "trust" not in message
    for height, width in ((720, 1280), (1000, 431), (97, 100)):
        fitting = LetterBox(320, auto=True)(image=np.zeros((height, width, 3), np.uint8))
        message = detc("init", "best.pt", "--height", height, "--width", width, status=2).err
        assert "format=onnx imgsz={},{}`".format(*fitting.shape) in message


def test_a_free_size_is_the_default_predictors(here):
    peer = ultralytics.YOLO(exported("free axes"), task="detect")
    (result,) = peer.predict(np.ascontiguousarray(PIXELS[..., ::-1]), verbose=False)
    detc("init", exported("free axes"), "-o", "a.det", "--height", FRAME[0], "--width", FRAME[1])
    assert "exported with [96, 96]" in (here / "a.det").read_text()
    # At this size many scores are 1. Only `portable` keeps the network's bits, and so their order.
    case = Case(None, text=f'extend "{here}/a.det"')
    (found,) = case.detector([PIXELS])
    same_rows(found, result.boxes.xyxy, result.boxes.conf, result.boxes.cls)
    assert case.program.geometry.canvas == (384, 640)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "free axes"])
@pytest.mark.wide(keep="pose|with nms|26 obb end to end")
def test_a_file_with_no_names_and_no_metadata_gets_the_same_spec(kind, here):
    onnx.save(anonymous(onnx.load(exported(kind))), "bare.onnx")
    detc("init", "bare.onnx", "--height", FRAME[0], "--width", FRAME[1])
    (ours,) = Case(None, text=f'extend "{here}/bare.det"').detector([PIXELS])
    (known,) = yolo(kind).detector([PIXELS])
    assert len(ours) and ours._parts().keys() == known._parts().keys()
    for name in ("boxes", "scores", "labels", *(record.field for record in ours._parts())):
        np.testing.assert_allclose(getattr(ours, name), getattr(known, name), atol=1e-3)
    assert "CHECK: a guess" in (here / "bare.det").read_text()


@pytest.mark.parametrize(
    ("rows", "nms"),
    [(np.arange(100), "nms(off)"), (np.random.default_rng(0).permutation(189), "nms(iou")],
    ids=["the best hundred", "every cell"],
)
def test_the_order_of_labelled_rows_shows_whether_an_nms_is_left(rows, nms, here):
    proto = onnx.load(exported("26 end to end"))
    graph = proto.graph
    graph.initializer.append(onnx.numpy_helper.from_array(rows, "rows"))
    graph.node.append(onnx.helper.make_node("Gather", ["output0", "rows"], ["taken"], axis=1))
    graph.output[0].name = "taken"
    graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(rows)
    onnx.save(anonymous(proto), "bare.onnx")
    detc("init", "bare.onnx")
    assert nms in (here / "bare.det").read_text()


def test_an_older_end_to_end_export_is_known_by_its_shape(here):
    proto = onnx.load(exported("26 end to end"))
    about = {entry.key: entry.value for entry in proto.metadata_props if entry.key != "end2end"}
    onnx.helper.set_model_props(proto, about)
    onnx.save(proto, "older.onnx")
    detc("init", "older.onnx")
    assert "nms(off)" in (here / "older.det").read_text()
