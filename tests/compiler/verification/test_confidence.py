"""In fp16 and int8, a crowd of weak detections hides nothing."""

import math

import pytest

from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.measures.confidence import _binomial_tail
from detc.runtime.model import contract
from support.cases import DEMO_PICTURES, demo, shared

pytestmark = pytest.mark.slow

FP16 = ["export.precision=fp16"]
INT8 = ["export.precision=int8", f"export.calibration={DEMO_PICTURES}"]
CROWD = ["postprocess.limit=300", "postprocess.threshold=0.01"]


def damaged(monkeypatch, name, change, chosen):
    """`chosen` picks rows from their scores and labels."""
    run = ModelUnderTest.run

    def spoiled(self, feeds):
        outputs = run(self, feeds)
        scores, tensor = outputs[contract.SCORES], outputs[name]
        rows = chosen(scores, outputs[contract.CLASSES]) & (scores > 0)
        tensor[rows] = change(tensor[rows])
        return outputs

    monkeypatch.setattr(ModelUnderTest, "run", spoiled)


def the_best(count):
    return lambda scores, labels: scores >= scores[:, count - 1 : count]


@pytest.mark.parametrize("settings", [FP16, INT8], ids=["fp16", "int8"])
@pytest.mark.parametrize(
    ("name", "change"),
    [(contract.BOXES, lambda box: box + 300), (contract.CLASSES, lambda label: (label + 1) % 5)],
    ids=["moved", "relabelled"],
)
def test_the_best_few_of_a_crowd_are_judged_alone(name, change, settings, monkeypatch):
    case = shared("retina", *CROWD, *settings)
    assert case.matches().detections > 300
    damaged(monkeypatch, name, change, the_best(3))
    report = case.verify()
    assert report.mismatches < report.mismatch_tolerance * report.detections
    assert report.verdict == "failed" and not report.would_pass, report


@pytest.mark.parametrize("pixels", [15, 8])
def test_boxes_within_the_pixels_must_overlap_too(pixels, monkeypatch):
    case = demo(*INT8)
    assert case.matches(DEMO_PICTURES).tolerances.box > pixels
    damaged(monkeypatch, contract.BOXES, lambda box: box + pixels, lambda scores, _: scores > 0)
    assert case.verify(DEMO_PICTURES).verdict == "failed"


def test_one_class_that_is_lost_is_named(monkeypatch):
    damaged(monkeypatch, contract.BOXES, lambda box: box + 300, lambda _, labels: labels == 2)
    report = demo(*INT8).verify(DEMO_PICTURES)
    assert report.verdict == "failed" and report.confident.lost, report


def test_too_few_confident_detections_are_inconclusive():
    report = demo(*INT8).verify([DEMO_PICTURES / "one.jpg"])
    assert report.verdict == "inconclusive" and "cannot tell enough" in str(report).split("\n")[0]


def test_one_ruined_detection_among_a_few_is_never_verified(monkeypatch):
    damaged(monkeypatch, contract.BOXES, lambda box: box + 300, the_best(1))
    assert not demo(*INT8).verify([DEMO_PICTURES / "several.jpg"])


def test_the_users_own_tolerances_still_decide(monkeypatch):
    case = demo(*INT8)
    damaged(monkeypatch, contract.BOXES, lambda box: box + 2, lambda scores, _: scores > 0)

    def verdict(*settings):
        return case.verify(DEMO_PICTURES, overrides=[*INT8, *settings]).verdict

    assert verdict("verify.box_tolerance=1") == "failed"
    assert verdict("verify.box_tolerance=9") == "verified"
    damaged(monkeypatch, contract.BOXES, lambda box: box + 300, lambda s, _: s == s[s > 0].min())
    assert verdict("verify.mismatch_tolerance=0.01") == "failed"
    assert verdict("verify.mismatch_tolerance=1") == "verified"


@pytest.mark.parametrize(("events", "trials"), [(3, 3), (5, 20), (130, 1000)])
def test_the_chance_of_an_excess(events, trials):
    ways = sum(math.comb(trials, n) * 9 ** (trials - n) for n in range(events, trials + 1))
    assert _binomial_tail(events, trials, 0.1) == pytest.approx(ways / 10**trials)


def test_losses_near_the_threshold_are_no_ties(monkeypatch):
    """Each of them is within int8's score tolerance of the threshold."""
    case, run = shared("fcos", "postprocess.limit=300", *INT8), ModelUnderTest.run
    pictures, cut = case.pictures(8), case.stored.metadata.threshold + 0.05

    def without_the_weakest(self, feeds):
        outputs = run(self, feeds)
        outputs[contract.COUNT][:] = (live := outputs[contract.SCORES] > cut).sum()
        for name in (contract.BOXES, contract.SCORES, contract.CLASSES):
            outputs[name][~live] = 0
        return outputs

    monkeypatch.setattr(ModelUnderTest, "run", without_the_weakest)
    report = case.verify(pictures)
    assert report.changes.lost > 0.1 * report.detections > report.mismatches
    assert report.verdict == "failed" and "are lost" in report.reasons[0], report
