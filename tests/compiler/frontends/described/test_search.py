"""`detc init` finds an ONNX file's spec."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image

from detc.compiler.driver.checking import read_spec
from detc.compiler.driver.job import Job
from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.frontends.described.columns import Outputs
from detc.compiler.frontends.described.search.contest import Contest
from detc.compiler.frontends.described.search.families import families
from detc.runtime.results.boxes import Upright
from support import spotter
from support.commands import detc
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


def comment_above(start, file="net.det"):
    lines = [line.strip() for line in Path(file).read_text().splitlines()]
    last = next(number for number, line in enumerate(lines) if line.startswith(start))
    first = max(number for number in range(last) if not lines[number].startswith("#"))
    return " ".join(lines[first + 1 : last])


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
    assert comment_above("color =").startswith("# Found by experiment")
    assert comment_above("range =").startswith("# Found by experiment")
    assert "CHECK:" in comment_above("threshold(") and "CHECK:" in comment_above("classes")
    assert len(list((here / "drawn").glob("*.png"))) == 6
    assert "drew 6 pictures" in out and "x1" not in out
    assert "The next best, `range = " in comment_above("range =")
    detc("fmt", "net.det", "--check")


def test_a_handful_of_objects_settles_nothing(here):
    spotter.export("net.onnx", "bgr", 0, 255)
    spotter.save_scenes(here / "photos")
    for path in sorted((here / "photos").iterdir())[3:]:
        path.unlink()
    detc("init", "net.onnx", "--images", "photos")
    assert "CHECK: the pictures show too few objects" in comment_above("color =")


def test_a_close_call_names_its_runner_up(here):
    spotter.export("net.onnx", "either", 0, 255)
    spotter.save_scenes(here / "photos")
    detc("init", "net.onnx", "--images", "photos")
    assert "CHECK: a close call. The runner-up, rgb, scored 100%" in comment_above("color =")


def test_a_rival_that_scored_more_is_not_called_a_runner_up(here, monkeypatch):
    def with_lucky_rivals(contest, winner):
        found = outcome(contest, winner)
        best, *others = found.standings
        lucky = [replace(own, share=1.59, pictures=4) for own in others]
        return replace(found, standings=[best, *lucky])

    outcome = Contest._outcome
    monkeypatch.setattr(Contest, "_outcome", with_lucky_rivals)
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


@pytest.mark.parametrize("name", PUBLISHERS)
@pytest.mark.wide(keep="ultraface_raw|blazeface_e2e|deimv2|yolox_person")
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
    has_points = read_spec("net.det").uses("head.keypoints")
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


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = GlobalAveragePool(x)", "which gives `y` [1, 3, 1, 1]. Write its `head` by hand"),
        ("s = Constant<value_ints = [1, 2048, 6]>() y = Reshape(x, s)", "`y` [1, 2048, 6]. As "),
    ],
)
def test_where_nothing_fits_nothing_is_written(body, words):
    text = (
        f'<ir_version: 8, opset_import: ["": 17]> g (float[1,3,64,64] x) => (float y) {{ {body} }}'
    )
    onnx.save(onnx.parser.parse_model(text), "net.onnx")
    Path("photos").mkdir()
    Image.fromarray(np.full((64, 64, 3), 230, np.uint8)).save("photos/a.png")
    assert words in detc("init", "net.onnx", "--images", "photos", status=2).err
    assert not Path("net.det").exists()


def test_a_class_list_of_another_length_is_refused():
    Path("names.txt").write_text("cat\ndog\n")
    error = detc("init", standin("fastestdet"), "--classes", "names.txt", status=2).err
    assert "has 2 names" in error and "80 classes" in error
