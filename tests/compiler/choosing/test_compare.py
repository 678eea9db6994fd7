"""`detc compare`, against pycocotools on the very detections that `run` writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.cases import demo
from support.commands import detc
from support.labels import write_dataset

pytestmark = pytest.mark.slow

WHOLE, POOR = "whole.onnx", "<i>poor.onnx"


@pytest.fixture
def compared(here, monkeypatch):
    monkeypatch.setattr("detc.compiler.choosing.measuring._TIMING_SECONDS", 0)
    monkeypatch.setattr("detc.compiler.choosing.measuring._TIMED_PICTURES", 1)
    shutil.copy(demo("postprocess.threshold=0.001", "export.target=onnxruntime").path, WHOLE)
    shutil.copy(demo("postprocess.limit=3", "export.target=onnxruntime").path, POOR)

    def run(pictures, *options):
        (here / "scenes").mkdir(exist_ok=True)
        labels = write_dataset(here / "scenes", pictures)
        return detc("compare", WHOLE, POOR, "--images", "scenes", "--annotations", labels, *options)

    return run


def by_pycocotools(model, *options):
    labels = "scenes/instances.json"
    detc("run", model, "scenes", "--coco", "found.json", "--annotations", labels, *options)
    content = json.loads(Path(labels).read_text()) | {"info": {}}
    for number, row in enumerate(content["annotations"], 1):
        row |= {"id": number, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3]}
    truth = COCO()
    truth.dataset = content
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes("found.json"), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    every_size = [each for each in evaluation.evalImgs if each and each["aRng"] == [0, 1e10]]
    hits = np.concatenate([each["dtMatches"][0] > 0 for each in every_size])
    return 100 * evaluation.stats[0], hits.mean(), hits.sum() / len(content["annotations"])


def test_its_figures_are_pycocotools(compared):
    result = compared(12, "--json").json
    whole, poor = result["models"]
    for model in (whole, poor):
        assert model["ap"] == pytest.approx(by_pycocotools(model["model"])[0], abs=1e-6)
        assert model["milliseconds"] > 0 and model["megabytes"] > 1
    _, precision, recall = by_pycocotools(WHOLE, "--threshold", whole["best"]["threshold"])
    assert (whole["best"]["precision"], whole["best"]["recall"]) == pytest.approx(
        (precision, recall)
    )
    assert whole["ap"] > poor["ap"] > 10 and result["gaps"][0]["is_clear"]
    assert (whole["is_cut"], poor["is_cut"]) == (False, True)


def test_it_says_when_the_pictures_are_too_few_and_names_stay_text(compared):
    out = compared(3, "--report", "page.html").out
    assert f"the pictures are too few to tell {WHOLE} from {POOR}" in out
    assert f"{POOR}: its own threshold of 0.5 cuts its curve" in out
    page = Path("page.html").read_text()
    assert page.count("<polyline") == 2 and "&lt;i&gt;poor" in page and "<i>" not in page
