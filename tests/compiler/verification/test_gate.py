"""`verify` as a gate for a team's CI: a least AP, a baseline, YOLO's labels, and tiles."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from detc.compiler.spec.schema import Verify
from detc.compiler.verification.measures.tolerances import Distances, tolerances_of
from detc.compiler.verification.reporting.parts import Fitting, Precision
from support.cases import DEMO, DEMO_PICTURES, demo
from support.commands import detc
from support.labels import write_dataset

pytestmark = pytest.mark.slow

WEAKER = "postprocess.only=[1,2]"


@pytest.fixture
def scenes(here):
    (here / "scenes").mkdir()
    write_dataset(here / "scenes", count=2)
    return ["--images", "scenes", "--annotations", "scenes/instances.json"]


def checked(*options, status=0, settings=()):
    overrides = [word for setting in settings for word in ("--set", setting)]
    return detc(
        "verify", DEMO, "--model", demo(*settings).path, *overrides, *options, status=status
    )


def test_a_sound_compile_of_a_weaker_model_fails_min_ap_and_a_baseline(scenes):
    whole = checked(*scenes, "--set", "verify.min_ap=60", "--baseline", demo().path, "--json").json
    assert whole["ap"]["box"]["baseline"] == whole["ap"]["box"]["compiled"] > 60
    by_class = [ap["compiled"] for ap in whole["ap_by_class"].values()]
    assert list(whole["ap_by_class"]) == ["bolt", "nut", "washer"]
    assert np.mean(by_class) == pytest.approx(whole["ap"]["box"]["compiled"])

    checked(*scenes, settings=[WEAKER])
    least = checked(*scenes, "--set", "verify.min_ap=70", settings=[WEAKER], status=1).out
    assert least.startswith("failed: box AP at the threshold is ") and "`min_ap` is 70" in least
    shutil.copy(demo().path, "old.onnx")
    fallen = checked(*scenes, "--baseline", "old.onnx", settings=[WEAKER], status=1).out
    assert "points below that of old.onnx" in fallen and "by class: washer 0.0 (" in fallen


def test_cocos_ap_is_that_of_a_low_threshold_whatever_the_specs(scenes):
    high = checked(*scenes, "--json", settings=["postprocess.threshold=0.99"]).json
    low = checked(*scenes, "--json", settings=["postprocess.threshold=0.001"]).json
    assert high["ap"]["box"]["compiled"] < low["ap"]["box"]["compiled"] - 5
    for measure in ("box", "mask"):
        assert high["coco_ap"][measure] == pytest.approx(low["ap"][measure], abs=0.01)
    between = high["ap"]["box"]["compiled"] + 2
    options = [*scenes, "--set", f"verify.min_ap={between}"]
    out = checked(*options, settings=["postprocess.threshold=0.99"], status=1).out
    assert "box AP at the threshold: " in out and "COCO's box AP, with scores below" in out


def test_a_gate_that_cannot_be_applied_is_never_skipped_unsaid(scenes):
    pictures = scenes[:2]
    assert "needs annotations" in checked(*pictures, "--set", "verify.min_ap=50", status=2).err
    assert "needs `--annotations`" in checked(*pictures, "--baseline", demo().path, status=2).err
    assert "was not applied" in checked(*pictures, "--set", "verify.ap_tolerance=1").out


def test_a_baseline_whose_classes_do_not_fit_is_no_baseline(scenes):
    renamed = demo('model.classes=["background","screw","nut","washer"]')
    out = checked(*scenes, "--baseline", renamed.path, status=3).out
    assert out.startswith("inconclusive: the baseline has no class for `bolt`")


def test_labels_past_the_classes_count_as_missed(scenes, here):
    as_yolo(here / "labels", lambda x, y, w, h: (x + w / 2, y + h / 2, w, h))
    with (here / "labels" / "scene 0.txt").open("a") as file:
        file.write("3 0.5 0.5 0.1 0.1\n")
    found = checked(*scenes[:2], "--annotations", "labels", "--json").json
    assert found["ap_by_class"]["3"]["compiled"] == 0 and found["ap"]["box"]["compiled"] <= 75


def as_yolo(folder, form):
    content = json.loads((folder.parent / "scenes" / "instances.json").read_text())
    folder.mkdir()
    for row in content["annotations"]:
        x, y, width, height = np.divide(row["bbox"], [400, 300] * 2)
        with (folder / f"scene {row['image_id'] - 100}.txt").open("a", newline="\r\n") as file:
            print(row["category_id"] - 11, *form(x, y, width, height), file=file)


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y, w, h: (x + w / 2, y + h / 2, w, h),
        lambda x, y, w, h: (x, y, x + w, y, x + w, y + h, x, y + h),
    ],
    ids=["boxes", "polygons"],
)
def test_yolo_labels_give_cocos_ap(form, scenes, here):
    as_yolo(here / "labels", form)
    coco = checked(*scenes, "--json").json
    yolo = checked(*scenes[:2], "--set", "verify.annotations=labels", "--json").json
    assert yolo["ap"]["box"] == pytest.approx(coco["ap"]["box"], abs=0.3)
    assert list(yolo["ap_by_class"]) == list(coco["ap_by_class"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0 200 150 30 30", "is it in pixels"),
        ("0 0,5 0,5 0,1 0,1", "decimal points"),
        ("0 0.5 0.5", "not a label, a centre and a size"),
    ],
)
def test_yolo_labels_that_are_not(line, words, scenes, here):
    (here / "labels").mkdir()
    (here / "labels" / "scene 0.txt").write_text(f"\n{line}\n")
    message = checked(*scenes[:2], "--annotations", "labels", status=2).err
    assert "line 2 of labels/scene 0.txt" in message and words in message


def test_tiles_are_compared_and_then_merged(scenes, here):
    content = json.loads((here / "scenes" / "instances.json").read_text())
    halves = [np.array(Image.open(f"scenes/scene {number}.png")) for number in (0, 1)]
    (here / "large").mkdir()
    Image.fromarray(np.hstack(halves)).save("large/both.png")
    for row in content["annotations"]:
        row["bbox"][0] += 400 * (row["image_id"] - 100)
        row |= {"image_id": 1, "segmentation": None}
    content["images"] = [{"id": 1, "file_name": "both.png"}]
    (here / "both.json").write_text(json.dumps(content))
    found = checked(
        "--images", "large", "--annotations", "both.json", "--fit", "tile", "--json"
    ).json
    assert found["pictures"] == 3 and found["matched"] == found["detections"] > 16
    assert found["ap"]["box"]["compiled"] == found["ap"]["box"]["reference"] > 60


def test_compile_takes_the_gate_and_its_page_names_the_model(scenes, here):
    out = detc("compile", DEMO, "-o", "new.onnx", *scenes, "--report", "r.html").out
    page = (here / "r.html").read_text()
    assert "box AP at the threshold: " in out and "model: new.onnx of demo.det" in out
    assert page.index("new.onnx of demo.det") < page.index("<h1>") and "box: washer" in page


def test_a_pass_never_shows_a_figure_past_its_tolerance():
    worst = {"worst": Distances(37, 0.1), "worst_match": Distances(24.55, 0.1)}
    report = replace(demo().verify(DEMO_PICTURES), tolerances=Distances(24.6, 0.15), **worst)
    assert "box difference among the matches: 24.6 px (tolerance 24.6)" in str(report)
    failed = replace(report, decision=replace(report.decision, verdict="failed"))
    assert "largest box difference: 37.0 px" in str(failed)


def test_int8s_pixels_stay_a_small_part_of_the_frame():
    assert tolerances_of(Verify(), "int8", 1280 / 192, 720).distances.box == 28.8
    assert tolerances_of(Verify(), "int8", 3, 75).distances.box == 16


def test_fitting_that_costs_ap_is_warned_of():
    cost = Fitting("letterbox", 16, confident=10, confident_found=9, better_frame=(640, 640))
    ap = {"box": Precision(22.2, 22.2, unfitted=30.7)}
    report = replace(demo().verify(DEMO_PICTURES), fitting=cost, ap=ap)
    assert "8.5 points of AP at the threshold: compile for `height = 640` and `width = 640`" in str(
        report
    )
