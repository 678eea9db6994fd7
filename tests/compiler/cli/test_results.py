"""What `run` reads from folders, and writes for other tools."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detc.runtime.model.metadata import parse_metadata
from detc.runtime.model.stored import read_model
from detc.runtime.results.drawing import draw
from support.cases import DEMO_PICTURES, ROOT, demo, shared
from support.commands import detc
from support.labels import write_dataset
from support.pictures import picture
from support.yolos import FRAME, predicted, yolo

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
FEW, ONE = DEMO_PICTURES / "few.jpg", DEMO_PICTURES / "one.jpg"
_NEW_IN_FORMAT_2 = {"first_format", "has_keypoint_scores", "fits_within", "rounds_to_bytes"}


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_csv_keeps_names_as_text():
    shutil.copy(FEW, "=cmd.jpg")
    case = demo('model.classes=["none","=1+1","@é,""x""","-2"]')
    (record,) = detc("run", case.path, "=cmd.jpg", "--csv", "r.csv", "--json").json
    rows = read_csv("r.csv")
    assert ",".join(rows[0]) == "picture,frame,seconds,label,name,score,x1,y1,x2,y2,limits_hit"
    assert [row["name"] for row in rows] == [f"'{found['name']}" for found in record["detections"]]
    assert {(row["picture"], row["frame"]) for row in rows} == {("'=cmd.jpg", "")}
    assert float(rows[0]["x2"]) == pytest.approx(record["detections"][0]["box"][2], abs=0.01)


def test_yolo_labels_count_from_the_first_real_class(here):
    (record,) = detc("run", demo("postprocess.masks=off").path, ONE, "--yolo", "out", "--json").json
    (found,), (label, x, y, width, height) = record["detections"], np.loadtxt("out/one.txt")
    assert (here / "out" / "classes.txt").read_text().split()[int(label)] == found["name"]
    corners = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    np.testing.assert_allclose(corners * [400, 300, 400, 300], found["box"], atol=0.01)
    assert label == found["label"] - 1


@pytest.mark.parametrize(("family", "first"), [("retina", 0), ("ssd", 1), ("mask", 1)])
def test_an_older_model_tells_its_background_and_threshold(family, first):
    about = shared(family).stored.metadata
    about = about.model_copy(update={"first_format": 1, "parts": None})
    later = {"first_label", "threshold", "fit", *_NEW_IN_FORMAT_2}
    older = about.model_copy(update={"format": 1}).model_dump_json(exclude=later)
    assert parse_metadata(older, "a model") == about and about.first_label == first
    assert read_model(ROOT / "tests" / "runtime" / "format-1.onnx").metadata.threshold == 0.05


@pytest.mark.parametrize("settings", [(), ("input.dtype=float32",)])
@pytest.mark.parametrize("kind", ["pose", "segment"])
def test_an_older_yolo_tells_its_size_and_its_keypoints(kind, settings):
    about = yolo(kind, *settings).stored.metadata.model_copy(
        update={"first_format": 1, "parts": None}
    )
    older = about.model_copy(update={"format": 1}).model_dump_json(exclude=_NEW_IN_FORMAT_2)
    assert parse_metadata(older, "a model") == about
    assert about.fits_within and about.has_keypoint_scores == (kind == "pose")


def test_with_annotations_pycocotools_takes_the_results(here):
    labels = write_dataset(here, count=2)
    shutil.copy(ONE, here)
    ran = detc("run", demo().path, ".", "--coco", "r.json", "--annotations", labels)
    assert "leaves out 1 that" in ran.err
    content = json.loads(labels.read_text())
    for number, row in enumerate(content["annotations"], 1):
        row |= {"id": number, "iscrowd": 0, "area": 1000}
    labels.write_text(json.dumps(content | {"info": {}}))
    evaluation = COCOeval(truth := COCO(labels), truth.loadRes("r.json"), "segm")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    assert evaluation.stats[0] > 0.5


def test_pictures_in_subfolders_stay_apart_in_every_output(here):
    for camera, source in (("a", FEW), ("b", ONE)):
        (here / "cams" / camera).mkdir(parents=True)
        shutil.copy(source, f"cams/{camera}/0001.jpg")
    (here / "cams" / "a" / "up").symlink_to(here / "cams")
    files = ["--coco", "r.json", "--csv", "r.csv", "--yolo", "labels", "--draw", "cams/drawn"]
    for _ in range(2):
        assert len(detc("run", demo().path, "cams", "--recursive", "--json", *files).json) == 2
    names = ["a/0001.jpg"] * 5 + ["b/0001.jpg"]
    assert [row["image_id"] for row in json.loads((here / "r.json").read_text())] == names
    assert [row["picture"] for row in read_csv("r.csv")] == names
    assert [len(Path(f"labels/{c}/0001.txt").read_text().splitlines()) for c in "ab"] == [5, 1]
    assert len(list(here.glob("cams/drawn/*/0001.png"))) == 2


def test_all_in_a_folder_is_read_or_counted(here):
    (here / "in" / "more").mkdir(parents=True)
    few, one = Image.open(FEW), Image.open(ONE)
    few.save("in/a.avif", quality=95)
    few.save("in/b.gif")
    shutil.copy(FEW, "in/c.jfif")
    few.save("in/d.tif", save_all=True, append_images=[one])
    (here / "in" / "e.heic").touch()
    (here / "in" / "loop.jpg").symlink_to("loop.jpg")
    ran = detc("run", demo().path, "in", "--json", "--draw", "out", "--coco", "r.json", status=2)
    read = [(Path(r["picture"]).stem, r.get("frame"), len(r["detections"])) for r in ran.json]
    assert read == [
        *[(name, None, 5) for name in "abc"],
        ("d", 0, 5),
        ("d", 1, 1),
        ("loop", None, 0),
    ]
    assert "(1 .heic) and 1 subfolder: `--recursive`" in ran.err
    assert len(list((here / "out").iterdir())) == 5
    assert json.loads((here / "r.json").read_text())[-1]["image_id"] == "d.tif#1"
    notes = demo().verify(here / "in").notes
    assert "1 subfolder" in notes[0] and "2 pages" in notes[1]


def test_threshold():
    (record,) = detc("run", shared("ssd").path, ONE, "--json").json
    scores = [found["score"] for found in record["detections"]]
    cut = (scores[3] + scores[4]) / 2
    (kept,) = detc("run", shared("ssd").path, ONE, "--json", "--threshold", cut).json
    assert kept["detections"] == record["detections"][:4]
    assert "compile it again" in detc("run", demo().path, ONE, "--threshold", 0.2, status=2).err


def test_a_doubtful_picture_is_named(here):
    Image.fromarray(np.array(Image.open(FEW).convert("L"), np.uint16) * 16).save("sensor.tif")
    assert "warning: sensor.tif: this 16-bit" in detc("run", demo().path, "sensor.tif").err


def test_a_files_name_cannot_forge_a_line():
    shutil.copy(ONE, name := "a\nverified: b.jpg")
    Path(broken := "c\nverified: d.jpg").touch()
    ran = detc("run", demo().path, name, broken, status=2)
    report = str(demo().verify([name, name, broken]))
    assert "\nverified" not in f"\n{ran.out}\n{ran.err}{report[1:]}" and "c\\nverified" in report


def test_a_test_sets_ids_are_all_that_the_results_use(here):
    for camera in "ab":
        (here / "cams" / camera).mkdir(parents=True)
        Image.open(FEW).save(f"cams/{camera}/1.tif", save_all=True, append_images=[Image.open(ONE)])
    ids = {"images": [{"id": 5, "file_name": "b/1.tif"}], "categories": [{"id": 1}, {"id": 2}]}
    (here / "ids.json").write_text(json.dumps(ids))
    options = ["--recursive", "--coco", "r.json", "--annotations", "ids.json"]
    said = detc("run", demo().path, "cams", *options).err
    rows = json.loads((here / "r.json").read_text())
    assert {(row["image_id"], row["category_id"]) for row in rows} == {(5, 1), (5, 2)}
    assert "first page of cams/b/1.tif" in said and "a class's exact name" in said


@pytest.mark.parametrize("kind", ["segment", "pose"])
def test_yolo_labels_are_those_that_ultralytics_writes(kind):
    Image.fromarray(pixels := picture(0, *FRAME)).save("a.png")
    case = yolo(kind, *["postprocess.masks=image"] * (kind == "segment"))
    detc("run", case.path, "a.png", "--yolo", "out")
    predicted(kind, pixels).save_txt("theirs.txt")
    ours, theirs = (
        Path(name).read_text().splitlines()[:10] for name in ("out/a.txt", "theirs.txt")
    )
    assert len(ours) == 10
    for line, other in zip(ours, theirs, strict=True):
        numbers, others = (np.array(own.split(), float) for own in (line, other))
        if kind == "segment":  # the parts of a mask may be joined elsewhere
            numbers, others = (
                np.unique(own[1:].reshape(-1, 2).round(4), axis=0) for own in (numbers, others)
            )
        np.testing.assert_allclose(numbers, others, atol=2e-4)


def test_a_bound_that_was_hit_shows_in_the_status_and_in_the_table():
    case = demo("postprocess.nms.rounds=1")
    detc("run", case.path, DEMO_PICTURES / "crowd.jpg", "--csv", "r.csv", status=3)
    assert {row["limits_hit"] for row in read_csv("r.csv")} == {"4"}


def test_a_pattern_that_the_shell_left_is_expanded():
    shutil.copy(ONE, "[1].jpg")
    shutil.copy(FEW, "1.jpg")
    for pattern, names in (("*.jpg", ["1.jpg", "[1].jpg"]), ("[1].jpg", ["[1].jpg"])):
        assert [own["picture"] for own in detc("run", demo().path, pattern, "--json").json] == names
    assert "no file or folder *.png" in detc("run", demo().path, "*.png", status=2).err


def test_names_that_no_font_has_are_told_apart():
    unassigned = ["\u0378", "\u0379", "\u0380"]
    case = demo(f"model.classes={json.dumps(['none', *unassigned], ensure_ascii=False)}")
    assert "no font here" in detc("run", case.path, FEW, "--draw", "out").err
    (found,) = case.detector([FEW])
    codes = {1: r"#1 \u0378", 2: r"#2 \u0379", 3: r"#3 \u0380"}
    numbered = replace(found, names=[codes[label] for label in found.labels])
    assert np.array_equal(Image.open("out/few.png"), draw(np.array(Image.open(FEW)), numbered))
