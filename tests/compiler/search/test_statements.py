"""What a file says of itself reaches its draft."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper
from PIL import Image

from detc.compiler import SpecError
from detc.compiler.driver.checking import read_spec
from detc.compiler.driver.job import Job
from support import yolos
from support.cases import Case
from support.commands import detc
from support.drafts import comment_above
from support.peers import same_rows
from support.pictures import picture
from support.standins import FRAME, Random, cornered, exported, standin, with_an_ending

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def drafted(file="net.onnx", *options):
    detc("init", file, "-o", "net.det", *options)
    return read_spec("net.det").settings


def three_pictures(size=FRAME):
    Path("photos").mkdir()
    for seed in range(3):
        Image.fromarray(picture(seed, *size)).save(f"photos/{seed}.png")
    return "--images", "photos"


def ssd(ending, *, channels_last=False):
    """Corners as fractions, and the scores of three classes, before this ending."""

    def outputs(n, x):
        x = x.permute(0, 3, 1, 2) if channels_last else x
        return cornered(n.table(x, (8, 16), 4)), n.chances(n.table(x, (8, 16), 3))

    example = torch.tensor(picture(0, 96, 96))[None] / 127.5 - 1
    example = example if channels_last else example.permute(0, 3, 1, 2)
    file = exported("ssd", Random(outputs), (example,), ["canvas"], ["corners", "chances"])
    return with_an_ending(onnx.load(file), ending)


def test_the_settings_of_an_nms_that_is_cut_off():
    steps = drafted(standin("hagrid_hand")).postprocess
    assert (steps.threshold.score, steps.nms.iou, steps.limit.n) == (0.7, 0.3, 100)
    assert comment_above("nms(").startswith("From the NMS inside the file.")


def test_the_settings_of_a_plugin():
    ending = """g () => (float[1,20,4] boxes) {
        count, boxes, scores, labels = TRT.EfficientNMS_TRT<
            iou_threshold = 0.35, score_threshold = 0.55, max_output_boxes = 20, class_agnostic = 1
        >(out0, out1)
    }"""
    (proto := ssd(ending)).opset_import.append(helper.make_opsetid("TRT", 1))
    onnx.save(proto, "net.onnx")
    steps = drafted().postprocess
    assert (steps.threshold.score, steps.nms.iou, steps.limit.n) == (0.55, 0.35, 20)
    assert steps.nms.agnostic


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("with nms", (0.25, 0.7, 300, False)), ("with its own nms", (0.5, 0.3, 20, True))],
)
def test_three_pictures_do_not_overrule_ultralytics_record(kind, expected):
    settings = drafted(yolos.exported(kind), *three_pictures())
    steps = settings.postprocess
    assert (steps.threshold.score, steps.nms.iou, steps.limit.n, steps.nms.agnostic) == expected
    assert len(settings.model.classes) == 5
    assert settings.preprocess.pad.fill == 114 and not settings.preprocess.normalize.mean
    assert settings.head.select == "best" and "Found by" not in Path("net.det").read_text()


def test_a_yoloe_suppresses_across_classes():
    proto = onnx.load(standin("yolov8_doclaynet"))
    helper.set_model_props(proto, {"task": "detect", "head": "YOLOEDetect"})
    onnx.save(proto, "net.onnx")
    assert drafted().postprocess.nms.agnostic and "CHECK:" in comment_above("nms(")


MMDEPLOY = [
    {"type": "LoadImageFromFile"},
    {"type": "Resize", "keep_ratio": True, "size": [320, 320]},
    {"type": "Pad", "size": [320, 320], "pad_val": {"img": [114, 114, 114]}},
    {"type": "Normalize", "to_rgb": False, "mean": [51, 102, 153], "std": [51, 51, 102]},
]


def test_mmdeploys_pipeline_beside_the_file():
    onnx.save(onnx.load(standin("rtmdet_nano")), "net.onnx")
    tasks = [{"transforms": MMDEPLOY}, {"name": "network"}]
    Path("pipeline.json").write_text(json.dumps({"pipeline": {"tasks": tasks}}))
    settings = drafted("net.onnx", *three_pictures())
    steps = settings.preprocess
    assert (settings.model.color, steps.resize.fit, steps.pad.fill) == ("bgr", [320, 320], 114)
    assert (steps.normalize.mean, steps.normalize.std) == ([0.6, 0.4, 0.2], [0.4, 0.2, 0.2])
    assert comment_above("color") == "From pipeline.json."


PADDLE = """
draw_threshold: 0.45
Preprocess:
- {type: Resize, keep_ratio: false, target_size: [800, 608], interp: 2}
- {type: NormalizeImage, is_scale: true, mean: [0.1, 0.2, 0.3], std: [0.4, 0.5, 0.6]}
- {type: Permute}
label_list: [a, b, c, d, e, f, g, h, i, j]
NMS: {keep_top_k: 70, nms_threshold: 0.65}
"""


def test_paddles_config_beside_the_file():
    onnx.save(onnx.load(standin("pp_layout")), "net.onnx")
    Path("infer_cfg.yml").write_text(PADDLE)
    settings = drafted()
    steps = settings.postprocess
    assert (settings.model.color, settings.model.classes) == ("rgb", list("abcdefghij"))
    assert settings.preprocess.normalize.mean == [0.1, 0.2, 0.3]
    assert (steps.threshold.score, steps.nms.iou, steps.limit.n) == (0.45, 0.65, 70)
    assert "CHECK: from infer_cfg.yml. It names another filter" in comment_above("resize(")


@pytest.mark.parametrize("text", ["[1, 2]", "{", '{"pipeline": {"tasks": []}}'])
def test_another_tools_file_of_that_name_says_nothing(text):
    onnx.save(onnx.load(standin("ultraface")), "net.onnx")
    Path("pipeline.json").write_text(text)
    drafted()
    assert "CHECK: a guess" in comment_above("color")


TENSORFLOWS_NMS = """g () => (float[1,N,4] boxes, int64[N,3] kept) {
    most = Constant<value_ints = [100]>()
    iou = Constant<value_floats = [0.6]>()
    cut = Constant<value_floats = [0.3]>()
    third = Constant<value_int = 2>()
    by_class = Transpose<perm = [0, 2, 1]>(out1)
    kept = NonMaxSuppression(out0, by_class, most, iou, cut)
    rows = Gather<axis = 1>(kept, third)
    boxes = Gather<axis = 1>(out0, rows)
}"""
TENSORFLOWS_LOOP = """g (uint8[1,H,W,3] pixels) => (float[1,96,96,3] canvas) {
    half = Constant<value_float = 127.5>()
    real = Cast<to = 1>(pixels)
    centred = Sub(real, half)
    signed = Div(centred, half)
    trips = Constant<value_int = 1>()
    go = Constant<value = bool {1}>()
    canvas = Loop(trips, go) <body = each (int64 i, bool on) => (bool still, float[96,96,3] small) {
        sizes = Constant<value_ints = [96, 96, 3]>()
        frame = Gather(signed, i)
        small = Resize(frame, , , sizes)
        still = Identity(on)
    }>
}"""


def test_a_file_that_resizes_in_a_loop_starts_after_it():
    proto = ssd(TENSORFLOWS_NMS, channels_last=True)
    graph, before = proto.graph, onnx.parser.parse_graph(TENSORFLOWS_LOOP)
    nodes, outputs = [*before.node, *graph.node], [*graph.output]
    graph.CopyFrom(helper.make_graph(nodes, "g", before.input, outputs, graph.initializer))
    onnx.save(proto, "net.onnx")
    settings = drafted("net.onnx", *three_pictures((96, 96)))
    assert settings.model.picture == "canvas" and settings.head.select == "all"
    assert settings.model.color == "rgb" and not read_spec("net.det").uses("head.objectness")
    assert settings.preprocess.normalize.mean == settings.preprocess.normalize.std == [0.5] * 3

    graph.output.append(onnx.ValueInfoProto(name="chances"))
    session, pixels = onnxruntime.InferenceSession(proto.SerializeToString()), picture(1, 96, 96)
    boxes, kept, chances = session.run(None, {"pixels": pixels[None]})
    scores = chances[0, kept[:, 2], kept[:, 1]]
    order = np.argsort(-scores)
    expected = (96 * boxes[0, order].clip(0, 1), scores[order], kept[order, 1])
    case = Case(None, text=f'extend "{Path.cwd()}/net.det"')
    same_rows(case.detector([pixels])[0], *map(torch.tensor, expected))

    lines = Path("net.det").read_text().splitlines()
    Path("net.det").write_text("\n".join(line for line in lines if "picture =" not in line))
    with pytest.raises(SpecError, match='start the network after it, with `picture = "canvas"`'):
        _ = Job("net.det").translation


def test_a_network_cannot_start_where_part_of_the_picture_goes_around():
    text = """<ir_version: 8, opset_import: ["": 17]> g (float[1,3,8,8] x) => (float y) {
        p = Identity(x)
        high = ReduceMax(x)
        low = ReduceMin(x)
        contrast = Sub(high, low)
        y = Add(p, contrast)
    }"""
    onnx.save(onnx.parser.parse_model(text), "net.onnx")
    spec = """model { onnx = "net.onnx" picture = "p" classes = 4 } input { height = 8 width = 8 }
    head { boxes() scores() } postprocess { threshold(0.5) nms(off) limit(5) }"""
    Path("net.det").write_text(spec)
    with pytest.raises(SpecError, match="also reads the picture through `contrast`"):
        _ = Job("net.det").translation


def test_layers_after_an_nms_are_called_a_second_stage():
    second_stage = TENSORFLOWS_NMS.replace(
        "boxes = Gather<axis = 1>(out0, rows)",
        """proposals = Gather<axis = 1>(out0, rows)
        table = Flatten<axis = 2>(proposals)
        weights = Constant<value = float[4,4] {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}>()
        boxes = Gemm(table, weights)""",
    )
    onnx.save(ssd(second_stage), "net.onnx")
    error = detc("init", "net.onnx", status=2).err
    assert "is a two-stage detector" in error and "torchvision's checkpoints" in error
