"""`detc init` finds an ONNX file's spec."""

import json
from dataclasses import replace
from pathlib import Path

import onnx
import onnx.parser
import pytest
from PIL import Image

from detc.compiler.driver.checking import read_spec
from detc.compiler.driver.job import Job
from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.frontends.described.columns import Outputs
from detc.compiler.search.experiments.contest import Contest
from detc.compiler.search.heads.families import families
from detc.runtime.results.boxes import Upright
from support import spotter
from support.commands import detc
from support.drafts import comment_above
from support.pictures import picture
from support.published import anonymous
from support.publishers import PUBLISHERS
from support.standins import FRAME, standin

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

REFERENCE = """
from support.published import Host
from support.publishers import PUBLISHERS

host = Host({file!r}, widened=True)

def predict(rgb):
    return PUBLISHERS[{name!r}](host, rgb, False)[:3]
"""


@pytest.mark.parametrize("family", [f for f in families() if f.steps], ids=lambda f: f.name)
def test_a_familys_head_fits_its_own_example(family):
    shapes = {example.name: example.shape for example in family.outputs}
    grid = grid_of(family.spec.settings.head, family.canvas)
    assert "boxes" in Outputs(family.spec, shapes, list(shapes), grid).columns(family.classes)


def worst_overlap():
    reference, overlaps = Job("net.det").translation.reference, []
    for pixels, boxes in map(spotter.scene, range(20, 24)):
        overlaps += list(Upright(boxes).overlap(reference.run(pixels).rows.boxes).max(1))
    return min(overlaps)


@pytest.mark.parametrize(
    ("color", "black", "white"), [("bgr", 0, 255), ("rgb", 0, 1), ("bgr", -1, 1)]
)
def test_colour_and_scaling_are_found_with_no_labels(color, black, white, here):
    spotter.export("net.onnx", color, black, white)
    spotter.save_scenes(here / "photos")
    out = detc("init", "net.onnx", "--images", "photos", "--draw", "drawn").out
    assert f"* yolox {color} {black} to {white} " in " ".join(out.split())
    assert read_spec("net.det").settings.model.color == color and worst_overlap() > 0.8
    assert comment_above("color =").startswith("Found by experiment")
    assert comment_above("range =").startswith("Found by experiment")
    assert "CHECK:" in comment_above("threshold(") and "CHECK:" in comment_above("classes")
    assert len(list((here / "drawn").glob("*.png"))) == 6
    assert "drew 6 pictures" in out and "x1" not in out
    assert "The next best, `range = " in comment_above("range =")
    detc("fmt", "net.det", "--check")


@pytest.mark.parametrize("head", [spotter.as_a_heat_map, spotter.as_distances])
def test_a_head_of_no_family_is_composed(head, here):
    spotter.export("net.onnx", "rgb", 0, 1, head)
    spotter.save_scenes(here / "photos")
    detc("init", "net.onnx", "--images", "photos")
    assert worst_overlap() > 0.8 and "no family" in Path("net.det").read_text()
    assert comment_above("grid(") == "The levels are read off the graph."


def test_anchors_are_measured_with_no_labels(here):
    spotter.export("net.onnx", "rgb", 0, 1, spotter.on_priors({8: (12, 20), 16: (48,)}))
    spotter.save_scenes(here / "photos")
    detc("init", "net.onnx", "--images", "photos")
    assert read_spec("net.det").settings.head.grid.anchors == [[12, 20], [48]]
    assert "CHECK: these anchors were measured" in comment_above("grid(")


ODD_PRIORS = """
model { onnx = "net.onnx" classes = 1 }
input { height = 96 width = 160 }
preprocess { resize(height = 128, width = 128, filter = opencv) }
head {
  grid(strides = [8], anchors = [[17]])
  boxes(0, center = (cell + 0.5) * stride + 0.3 * xy * anchor, size = anchor * exp(0.2 * wh))
  scores(1, background = first)
}
postprocess { threshold(0.5) nms(iou = 0.5) limit(10) }
"""


def test_constants_are_fitted_to_your_own_boxes(here):
    spotter.export("net.onnx", "rgb", 0, 1, spotter.on_priors({8: (17,)}, variance=0.3))
    spotter.save_scenes(here / "photos")
    Path("true.det").write_text(ODD_PRIORS)
    detc("compile", "true.det", "-o", "true.onnx", "--set", "export.target=onnxruntime")
    detc("run", "true.onnx", "photos", "--coco", "given.json")
    detc("init", "net.onnx", "--images", "photos", "--predictions", "given.json")
    head = read_spec("net.det").settings.head
    assert head.grid.anchors == [[17]] and "0.3 * xy * anchor" in str(head.boxes.center)
    assert "fitted to your boxes" in comment_above("boxes(")


def test_a_family_of_your_own(here):
    spotter.export("net.onnx", "rgb", 0, 1, spotter.on_priors({8: (17,)}, variance=0.3))
    (here / "ours").mkdir()
    assert "no spec with a `family`" in detc("init", "net.onnx", "--families", "ours", status=2).err
    family = 'family { inputs = ["x [1,3,128,128]"] outputs = ["a [1,256,4]", "b [1,256,2]"] }'
    Path("ours/house.det").write_text(ODD_PRIORS + family)
    detc("init", "net.onnx", "--families", "ours")
    assert read_spec("net.det").settings.head.grid.anchors == [[17]]
    assert "is like house.det" in Path("net.det").read_text()


def test_a_handful_of_objects_settles_nothing(here):
    spotter.export("net.onnx", "bgr", 0, 255)
    spotter.save_scenes(here / "photos")
    for path in sorted((here / "photos").iterdir())[3:]:
        path.unlink()
    detc("init", "net.onnx", "--images", "photos")
    assert "CHECK: the pictures show too few objects" in comment_above("color =")


def test_your_frames_may_have_another_size_than_the_pictures(here):
    spotter.export("net.onnx", "rgb", 0, 1)
    spotter.save_scenes(here / "photos")
    detc("init", "net.onnx", "--images", "photos", "--height", 200, "--width", 300)
    given = read_spec("net.det").settings.input
    assert (given.height, given.width) == (200, 300)
    assert comment_above("color =").startswith("Found by experiment")


def test_a_close_call_names_its_runner_up(here):
    spotter.export("net.onnx", "either", 0, 255)
    spotter.save_scenes(here / "photos")
    detc("init", "net.onnx", "--images", "photos")
    assert "CHECK: a close call. The runner-up, rgb, scored 100%" in comment_above("color =")


def test_a_rival_that_scored_more_is_not_called_a_runner_up(here, monkeypatch):
    def with_lucky_rivals(contest, winner):
        best, *others = standings(contest, winner)
        return [best, *(replace(other, share=1.59, pictures=4) for other in others)]

    standings = Contest.standings
    monkeypatch.setattr(Contest, "standings", with_lucky_rivals)
    spotter.export("net.onnx", "bgr", 0, 255)
    spotter.save_scenes(here / "photos")
    detc("init", "net.onnx", "--images", "photos")
    assert "CHECK: rgb scored 159% as much on the first 4 pictures." in comment_above("color =")


def test_pictures_that_show_nothing_leave_every_mark(here):
    spotter.export("net.onnx", "rgb", 0, 1)
    (here / "photos").mkdir()
    Image.new("RGB", (160, 96), "grey").save("photos/grey.png")
    assert "None was convincing" in detc("init", "net.onnx", "--images", "photos").out
    assert all("CHECK: a guess" in comment_above(start) for start in ("color", "range", "boxes("))


@pytest.mark.parametrize("option", ["--annotations", "--predictions"])
def test_judged_by_a_file(option, here):
    spotter.export("net.onnx", "rgb", -1, 1)
    spotter.save_scenes(here / "photos")
    rows = [
        {"image_id": seed, "category_id": 0, "bbox": [x, y, right - x, bottom - y], "score": 0.9}
        for seed in range(6)
        for x, y, right, bottom in spotter.scene(seed)[1].tolist()
    ]
    images = [{"id": seed, "file_name": f"{seed}.png"} for seed in range(6)]
    labels = {"images": images, "annotations": rows, "categories": [{"id": 0}]}
    Path("given.json").write_text(json.dumps(labels if option == "--annotations" else rows))
    assert "given.json" in detc("init", "net.onnx", "--images", "photos", option, "given.json").out
    assert worst_overlap() > 0.8


# No family has their codings, which only a network that sees objects can show. The stand-ins are
# random, so tests/benchmarks/init.py holds the real files to this.
FOUND_ONLY_BY_A_STUDY = ("faceboxes", "retinaplate", "openseeface")


@pytest.mark.parametrize("name", [name for name in PUBLISHERS if name not in FOUND_ONLY_BY_A_STUDY])
@pytest.mark.wide(keep="ultraface_raw|blazeface_e2e|deimv2|yolox_person|centerface")
def test_your_own_code_leads_to_a_spec_that_verifies(name, here):
    onnx.save(anonymous(onnx.load(standin(name))), "net.onnx")
    Path("mine.py").write_text(REFERENCE.format(file=str(standin(name)), name=name))
    (here / "photos").mkdir()
    for seed in range(3):
        Image.fromarray(picture(seed, *FRAME)).save(f"photos/{seed}.png")
    detc("init", "net.onnx", "--images", "photos", "--reference", "mine.py:predict")
    report = detc("compile", "net.det", "-o", "out.onnx", "--images", "photos", "--json").json
    assert report["verify"]["description_checked"] and report["verify"]["own_code"]["matched"] > 5
    # That code gives no keypoints.
    has_points = read_spec("net.det").uses("head.keypoints") or name == "centerface"
    assert report["verify"]["verdict"] == ("faithful" if has_points else "verified")


def test_levels_are_joined_in_whatever_order_the_file_lists_them():
    proto = anonymous(onnx.load(standin("scrfd")))
    outputs = list(proto.graph.output)
    del proto.graph.output[:]
    proto.graph.output.extend(outputs[number] for number in (5, 2, 3, 0, 4, 1))
    onnx.save(proto, "net.onnx")
    detc("init", "net.onnx")
    head, names = read_spec("net.det").settings.head, [value.name for value in outputs]
    assert (head.scores.output, head.boxes.output) == (names[:3], names[3:6])
    assert head.grid.per_cell == 2 and head.keypoints.count is None


def test_a_second_head_is_said_to_be_left_out():
    proto = onnx.load(standin("yolov8_doclaynet"))
    proto.graph.node.append(
        onnx.helper.make_node("Identity", [proto.graph.output[0].name], ["main"])
    )
    proto.graph.output.append(onnx.helper.make_tensor_value_info("main", 1, None))
    onnx.save(proto, "net.onnx")
    detc("init", "net.onnx")
    assert read_spec("net.det").settings.head.boxes.output == "main"
    assert "CHECK: `head` leaves out" in Path("net.det").read_text()


def test_where_nothing_fits_nothing_is_written():
    header = '<ir_version: 8, opset_import: ["": 17]>'
    text = header + "g (float[1,3,64,64] x) => (float y) { y = GlobalAveragePool(x) }"
    onnx.save(onnx.parser.parse_model(text), "net.onnx")
    error = detc("init", "net.onnx", status=2).err
    assert "which gives `y` [1, 3, 1, 1]" in error and "Write its `head` by hand" in error
    assert not Path("net.det").exists()


def test_a_class_list_of_another_length_is_refused():
    Path("names.txt").write_text("cat\ndog\n")
    error = detc("init", standin("fastestdet"), "--classes", "names.txt", status=2).err
    assert "has 2 names" in error and "80 classes" in error
