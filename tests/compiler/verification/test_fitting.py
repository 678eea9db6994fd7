"""Pictures of another size go in as the model was trained, and `verify` says what that costs."""

import json

import numpy as np
import pytest
from PIL import Image

from detc.compiler.verification.evaluation import fitting
from detc.runtime import Detector
from detc.runtime.model.metadata import parse_metadata
from detc.runtime.results import coco
from support.cases import Case, shared
from support.commands import detc
from support.pictures import picture

TALL = picture(0, 200, 120)


@pytest.mark.parametrize(("family", "fit"), [("ssd", "stretch"), ("retina", "letterbox")])
def test_auto_is_the_way_the_model_was_trained(family, fit, here):
    case = shared(family)
    (auto,), (named,) = (Detector(case.path, fit=way)([TALL]) for way in ("auto", fit))
    assert len(auto) and np.array_equal(auto.boxes, named.boxes)
    Image.fromarray(TALL).save("tall.png")
    assert f"with `{fit}`" in detc("run", case.path, "tall.png").err
    assert case.matches([TALL]).fitting.fit == fit
    older = case.stored.metadata.model_dump(exclude={"fit", "traits"}) | {"format": 1}
    assert parse_metadata(json.dumps(older), "an older model").fit == fit


def test_nothing_is_said_where_nothing_was_fitted():
    report = shared("ssd").matches()
    assert report.fitting is None and "fitt" not in str(report)


def test_verify_shows_what_a_wrong_fit_costs(here):
    """The labels are the model's own, on the picture as it is."""
    exact = Case("ssd", "input.height=200", "input.width=120")
    Image.fromarray(TALL).save("7.png")
    content = {
        "images": [{"id": 7, "file_name": "7.png"}],
        "annotations": list(coco.records(exact.detector([TALL])[0], 7)),
        "categories": [{"id": label} for label in range(5)],
    }
    (here / "labels.json").write_text(json.dumps(content))
    auto, boxed = (
        shared("ssd").matches(here, annotations="labels.json", fit=fit)
        for fit in ("auto", "letterbox")
    )
    assert boxed.ap["box"].unfitted == auto.ap["box"].unfitted == pytest.approx(100)
    assert boxed.ap["box"].compiled < auto.ap["box"].compiled
    assert boxed.fitting.found < auto.fitting.found <= auto.fitting.detections == 30
    assert "fitting loses much" in str(boxed)
    assert "and 100.00 on them as they are" in str(boxed) and "unfitted" in boxed.to_html()


def test_a_crop_follows_the_picture_to_its_own_size():
    crop = ["preprocess.crop.left=40", "preprocess.crop.top=20", "preprocess.crop.height=40"]
    larger = np.asarray(Image.fromarray(picture(0)).resize((200, 150), Image.Resampling.BICUBIC))
    cost = shared("ssd", *crop).matches([larger]).fitting
    assert cost.found > 0.6 * cost.detections > 0


def test_saved_predictions_that_cannot_be_checked_leave_a_doubt(here, monkeypatch):
    Image.fromarray(TALL).save("7.png")
    (found,) = Detector(shared("ssd").path, fit="auto")([TALL])
    (here / "saved.json").write_text(json.dumps(list(coco.records(found, 7))))
    # As for a network of one size.
    monkeypatch.setattr(fitting.FittingCost, "_unfitted", lambda *_: None)
    report = shared("ssd").verify(here, predictions="saved.json")
    assert report.verdict == "inconclusive" and "not checked on 1 picture" in str(report)
