import json
import shutil
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from PIL import Image

from detc.compiler.driver.job import Job
from detc.runtime import DetcError, DetcWarning
from detc.runtime.results import coco
from support.cases import DEMO, DEMO_PICTURES, Case, demo, shared
from support.commands import detc
from support.labels import write_dataset
from support.pictures import picture

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("scenes"))


def test_the_tolerances_that_it_calls_for_do_pass():
    tight = [
        "verify.box_tolerance=1e-6",
        "verify.score_tolerance=1e-8",
        "verify.mask_tolerance=1e-7",
    ]
    report = demo().verify(DEMO_PICTURES, overrides=tight)
    assert report.verdict == "failed" and len(report.would_pass) == 3
    assert demo().verify(
        DEMO_PICTURES, overrides=[f"verify.{k}={v}" for k, v in report.would_pass.items()]
    )


def test_no_tolerance_is_offered_for_a_missing_detection():
    report = shared("retina").verify(overrides=["postprocess.limit=31"])
    assert report.verdict == "failed" and report.would_pass == {}


def test_a_failure_points_at_its_line(tmp_path):
    case = Case(
        "retina", text="input { height = 75 width = 100 }\npostprocess {\n  nms(iou = 0.1)\n}"
    )
    found = case.verify(compiled=shared("retina").compiled).divergence
    assert (found.stage, found.place, found.line) == ("nms", f"{case.spec}:3:3", "nms(iou = 0.1)")


@pytest.mark.parametrize("family", ["mask", "retina", "ssd"])
@pytest.mark.wide(keep="mask")
def test_the_bounds_that_it_reports_are_just_enough(family):
    bounds = shared(family).verify().bounds
    enough = [f"{key}={bound.used}" for key, bound in bounds.items()]
    Case(family, *enough).matches()
    fewer = f"postprocess.nms.candidates={bounds['postprocess.nms.candidates'].used - 1}"
    assert Case(family, fewer).verify().limits_hit
    assert all(bound.suggested >= 2 * bound.used for bound in bounds.values())


@pytest.mark.parametrize("settings", [[], ["postprocess.masks=image", "input.height=330"]])
def test_average_precision_of_both_sides(dataset, settings):
    report = demo(*settings).matches(dataset.parent, annotations=dataset)
    assert set(report.ap) == {"box", "mask"}
    for ap in report.ap.values():
        assert ap.reference > 50 and abs(ap.reference - ap.compiled) < 0.01


def test_lost_average_precision_fails_by_itself(dataset):
    loose = ["verify.mismatch_tolerance=1"]
    worse = demo("postprocess.only=[1,2]").compiled
    report = demo().verify(dataset.parent, annotations=dataset, compiled=worse, overrides=loose)
    assert [reason.split(" by ")[0] for reason in report.reasons[1:]] == [  # after "stale"
        "box AP at the threshold falls",
        "mask AP at the threshold falls",
    ]


def test_keypoint_precision_against_the_models_own_labels(tmp_path):
    case = shared("keypoint")
    Image.fromarray(picture(0)).save(tmp_path / "7.png")
    rows = list(coco.records(case.detector([picture(0)])[0], 7))
    content = {
        "images": [{"id": 7, "file_name": "7.png"}],
        "annotations": rows,
        "categories": [{"id": 1}],
    }
    (labels := tmp_path / "labels.json").write_text(json.dumps(content))
    assert case.matches(tmp_path, annotations=labels).ap["keypoint"].compiled == pytest.approx(100)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "not valid JSON at line 1, column 2"),
        ("{\u201cimages\u201d: []}", "straight quotes"),
        ("[]", "its top level has the wrong form"),
        ('{"images": [{"id": 1}]}', r"`images\[0\].file_name` is missing"),
        ('{"images": [], "annotations": [], "categories": []}', "lists none of these pictures"),
    ],
)
def test_bad_annotations(text, words, tmp_path):
    (path := tmp_path / "labels.json").write_text(text)
    with pytest.raises(DetcError, match=words):
        demo().verify([DEMO_PICTURES / "one.jpg"], annotations=path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_annotations_as_editors_save_them(dataset, encoding, tmp_path):
    text = json.dumps(json.loads(dataset.read_text()), indent=1).replace("val/", "val\\\\")
    text = text.replace('"bbox": ', "'bbox':\xa0").replace("\n ]", ",\n ]")
    (path := tmp_path / "labels.json").write_text(text, encoding, newline="\r\n")
    first = [dataset.parent / "scene 0.png"]
    assert demo().verify(first, annotations=path).ap == demo().verify(first, annotations=dataset).ap


def save_predictions(path, digits=(9, 9)):
    """As a user's own script would, straight from the model."""
    model, rows = Job(DEMO).translation.reference.detector, []
    for file in sorted(DEMO_PICTURES.iterdir()):
        with torch.no_grad():
            (found,) = model([torch.tensor(np.array(Image.open(file))).permute(2, 0, 1) / 255])
        for box, label, score, mask in zip(*(part.numpy() for part in found.values()), strict=True):
            bbox = [round(float(side), digits[0]) for side in (*box[:2], *(box[2:] - box[:2]))]
            row = {
                "bbox": bbox,
                "score": round(float(score), digits[1]),
                "segmentation": coco.encode(mask[0] > 0.5),
            }
            rows += [row | {"image_id": file.name, "category_id": int(label)}] * bool(score > 0.5)
    path.write_text(json.dumps(rows))
    return path


@pytest.mark.parametrize(("digits", "settings"), [((9, 9), []), ((1, 3), ["input.height=330"])])
def test_saved_predictions_agree_with_a_true_spec(digits, settings, tmp_path):
    saved = save_predictions(tmp_path / "saved.json", digits)
    report = demo(*settings).matches(DEMO_PICTURES, predictions=saved)
    assert report.saved.matched == report.saved.detections == 34


@pytest.mark.parametrize(
    "mistake", ["model.norm_eps=0.001", "model.anchors.sizes=[[22],[36],[64],[112]]"]
)
def test_saved_predictions_catch_a_mistake_in_the_spec(mistake, tmp_path):
    assert demo(mistake).verify(DEMO_PICTURES)
    report = demo(mistake).verify(
        DEMO_PICTURES, predictions=save_predictions(tmp_path / "saved.json")
    )
    assert report.verdict == "failed" and "does not describe the model" in str(report)


def test_saved_predictions_that_lack_a_picture_do_not_blame_the_spec(tmp_path):
    rows = json.loads(save_predictions(path := tmp_path / "saved.json").read_text())
    path.write_text(json.dumps([row for row in rows if row["image_id"] != "few.jpg"]))
    (reason,) = demo().verify(DEMO_PICTURES, predictions=path).reasons
    assert "nothing for some pictures" in reason


def edited(path, change):
    path.write_text(json.dumps([row | change(row) for row in json.loads(path.read_text())]))
    return path


def in_float32(row):
    return {"bbox": np.float32(row["bbox"]).tolist(), "score": float(np.float32(row["score"]))}


def test_saved_predictions_may_be_rounded_in_float32(tmp_path):
    saved = edited(save_predictions(tmp_path / "saved.json", (1, 3)), in_float32)
    assert demo().matches(DEMO_PICTURES, predictions=saved).saved.matched == 34


def test_saved_boxes_in_whole_pixels_are_named(tmp_path):
    saved = save_predictions(tmp_path / "saved.json")
    edited(saved, lambda row: {"bbox": list(map(int, row["bbox"]))})
    assert "in whole pixels" in str(demo().matches(DEMO_PICTURES, predictions=saved))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: {"bbox": [*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:])]}, "corners"),
        (lambda r: {"category_id": r["category_id"] - 1}, "is one lower"),
        (lambda r: {"category_id": r["category_id"] + 1}, "is one higher"),
        (lambda r: {"score": r["score"] - 0.1}, "`threshold`, `nms` and `limit`"),
    ],
)
def test_a_slip_in_the_saved_file_is_the_headline(change, words, tmp_path):
    saved = edited(save_predictions(tmp_path / "saved.json"), change)
    headline = str(demo().verify(DEMO_PICTURES, predictions=saved)).splitlines()[0]
    assert headline.startswith("failed") and words in headline and "34 of" not in headline


def test_a_category_that_matches_no_class_is_named(dataset, tmp_path):
    (path := tmp_path / "labels.json").write_text(dataset.read_text().replace('"nut"', '"nuts"'))
    (note,) = demo().verify([dataset.parent / "scene 0.png"], annotations=path).notes
    assert "`nuts` matches no class" in note and "did you mean `nut`" in note


def test_a_repeated_image_id_is_named(dataset, tmp_path):
    (path := tmp_path / "labels.json").write_text(
        dataset.read_text().replace('id": 101', 'id": 100')
    )
    with pytest.raises(DetcError, match=r"image id 100 to both val/scene 0\.png and val/scene 1"):
        demo().verify(dataset.parent, annotations=path)


def test_a_background_that_comes_last_is_named():
    with pytest.warns(DetcWarning, match="`background` is last, but this model's background is"):
        assert Job(DEMO, overrides=["model.classes=[bolt,nut,washer,background]"]).translation


def test_mostly_unreadable_pictures_are_inconclusive(tmp_path):
    shutil.copy(DEMO_PICTURES / "few.jpg", tmp_path)
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).write_text("no")
    assert str(demo().verify(tmp_path)).startswith("inconclusive: 2 of 3 pictures could not be")


def test_an_unreadable_picture_is_named_and_skipped(tmp_path):
    shutil.copy(DEMO_PICTURES / "few.jpg", tmp_path)
    (tmp_path / "broken.jpg").write_text("no")
    report = demo().matches(tmp_path)
    assert report.pictures == 1 and report.skipped == [
        f"{tmp_path}/broken.jpg: it is not a picture"
    ]


def test_memory_does_not_grow_with_the_pictures():
    case = shared("ssd", "postprocess.limit=3")

    def peak(count):
        pictures = [picture(0)] * count
        tracemalloc.start()
        try:
            return case.matches(pictures) and tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(80) < 1.2 * peak(10)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_keeps_names_as_text(here):
    name, label = "<script>alert(1)<.jpg", "<iframe>{{7*7}}&amp;"
    shutil.copy(DEMO_PICTURES / "crowd.jpg", here / name)
    settings = [f'model.classes=["none","{label}","b","{label}!"]', "postprocess.only=[2]"]
    arguments = [word for setting in settings for word in ("--set", setting)]
    given = ["--model", demo(settings[0]).path, "--images", here, "--report", "r.html", "--json"]
    assert detc("verify", DEMO, *given, *arguments, status=1).json["divergence"]["stage"] == "nms"
    page = Page((here / "r.html").read_text())
    assert name in page.text and label in page.text and "failed" in page.text and "svg" in page.tags
    assert not {"script", "iframe", "link"} & page.tags
    assert len(page.sources) == 2 and all(s.startswith("data:image/jpeg") for s in page.sources)
