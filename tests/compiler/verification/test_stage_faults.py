"""`verify` fails a stage with a planted fault, and passes one that only breaks a tie otherwise."""

from dataclasses import replace

import numpy as np
import pytest

from detc.compiler.lowering import lower, reading, stage_reading, stages
from detc.compiler.ops import crops, regions
from detc.compiler.program import described
from detc.compiler.reference.stages import readings
from detc.runtime import DetcError
from support.stages import BLANK, PICTURES, stage, with_stages

pytestmark = pytest.mark.slow

SLICED = stage(
    "limit(4) box(snap = round)", "vector(flat) classes(few) peaks(heat, refine = quarter)"
)
WARPED = stage(
    "limit(4) box(turn = [0, 1])",
    'points(points, count = 3, values = 3, third = depth) text(steps, alphabet = "abcd")',
)
FAST = "export.target=onnxruntime"


def after(module, name, change):
    def plant(monkeypatch):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: change(original(*a, **k)))

    return plant


def with_options(module, name, **options):
    def plant(monkeypatch):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: original(*a, **k | options))

    return plant


def in_the_results(name, change):
    return after(stage_reading, "read_all", lambda found: found | {name: change(found[name])})


FAULTS = {
    "a slice that is cut off, not rounded": (
        SLICED,
        with_options(regions, "as_slices", rounds=False),
    ),
    "a slice that is one level brighter": (SLICED, after(crops, "sliced", lambda x: x + 1)),
    "a warp that is a tenth of a pixel off": (
        WARPED,
        after(regions, "as_warps", lambda x: (x[0] + 0.1, *x[1:])),
    ),
    "a warp that repeats the edge": (WARPED, with_options(crops, "warped", repeats=True)),
    "a turn the other way": (
        WARPED,
        after(regions, "directions_by", lambda x: x * np.array([1, -1])),
    ),
    "a longer vector": (SLICED, in_the_results("vector", lambda x: x * 1.001)),
    "another label": (SLICED, in_the_results("classes", lambda x: 3 - x)),
    "peaks that are a cell off": (
        SLICED,
        after(stage_reading, "_best", lambda x: x.op.Max(x - 1, 0)),
    ),
    "a depth of twice the size": (
        WARPED,
        in_the_results("keypoints", lambda x: x * np.array([1, 1, 2])),
    ),
    "text with its first letter lost": (
        WARPED,
        in_the_results("text", lambda x: x.op.Concat(x[:, 1:], x[:, -1:], axis=1)),
    ),
    "other rows": (SLICED, after(stages, "_slots", lambda x: replace(x, rows=x.rows + 1))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails(fault, here, monkeypatch):
    text, plant = FAULTS[fault]
    plant(monkeypatch)
    report = with_stages(here, FAST, a=text).verify(PICTURES)
    assert report.verdict == "failed" and report.matched == report.detections
    assert all(reason.startswith("the stage `a`") for reason in report.reasons)


def test_the_page_shows_the_worst_crops(here, monkeypatch):
    FAULTS["a longer vector"][1](monkeypatch)
    report = with_stages(here, FAST, a=SLICED).verify(PICTURES)
    assert report.would_pass == {"vector_tolerance": pytest.approx(0.001, rel=0.11)}
    assert report.to_html().count("The reference's crop") == 6


def test_values_from_another_row_fail(here, monkeypatch):
    def of_the_first_row(op, step, raw, detections, restored):
        first = replace(detections, rows=detections.rows * 0)
        return reading.values(op, step, raw, first, restored)

    monkeypatch.setitem(lower.LOWERINGS, described.ReadValues, of_the_first_row)
    report = with_stages(here, FAST, "export.class_scores=true", a=SLICED).verify(PICTURES)
    assert report.reasons == ["`values` or `class_scores` differ in 12 detections"]


def test_a_stage_that_never_ran_is_inconclusive(here):
    case = with_stages(here, FAST, a=SLICED.replace("limit", "threshold(0.99) limit"))
    assert case.verify([PICTURES[0], BLANK]).doubts == ["the stage `a` ran on no detection"]


def test_a_changed_stage_is_stale(here):
    (case := with_stages(here, FAST, a=SLICED)).verify(PICTURES[:1])
    (here / "a.det").write_text(SLICED.replace("limit(4)", "limit(4) least(1)"))
    assert (
        "`region.least.pixels` = nothing, not 1.0, in the stage `a`"
        in case.verify(PICTURES).reasons[0]
    )


OWN_CODE = """
import numpy as np
from support.published import Host
from support.publishers import blob
from support.second_networks import sliced

def predict(rgb, found):
    assert not found.stages
    net = Host(__file__.replace("mine.py", "second.onnx"))
    crops = (sliced(rgb[..., {order}], box.round(), (24, 32)) for box in found.boxes)
    outputs = [net(blob((crop / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.25, 0.3])) for crop in crops]
    return {{"vector": [x[0] for x in outputs], {more}}}
"""


@pytest.mark.parametrize(
    ("order", "more", "status", "is_confirmed"),
    [
        (":", '"names": [str(x[1].argmax()) for x in outputs]', "passed", True),
        (":", "", "passed", False),
        ("::-1", '"labels": [x[1].argmax() for x in outputs]', "failed", False),
        (":", '"ran": np.ones(len(found), bool)', "failed", False),
    ],
)
def test_only_your_code_for_all_of_it_confirms_a_stage(order, more, status, is_confirmed, here):
    (here / "mine.py").write_text(OWN_CODE.format(order=order, more=more))
    own = 'verify { reference = "mine.py:predict" }'
    text = stage("limit(4) box(snap = round)", "vector(flat) classes(few)", more=own)
    report = with_stages(here, FAST, a=text).verify(PICTURES[:1])
    assert report.to_dict()["checks"]["stages"] == status
    assert ("stage `a`" not in report.decision.unconfirmed) == is_confirmed
    own_code = "your code for `a`: 4 of 4 match" in str(report)
    assert own_code == (status == "passed")
    assert "the `limit` of `a` left 3 detections without its results" in str(report)


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        ("{'embedding': []}", "gave the unknown key `embedding`"),
        ("{'vector': [[1]]}", "gave 1 row of `vector` for 7 detections"),
        ("{'vector': [None] * 7}", r"gave None for `cat` at \[10.3, 8.6"),
        ("{'vector': [[1]] * 7}", "gave `vector` in another shape"),
    ],
)
def test_a_mistake_in_your_code_is_named(returned, words, here):
    (here / "mine.py").write_text(f"def predict(rgb, found): return {returned}")
    own = 'verify { reference = "mine.py:predict" }'
    case = with_stages(here, FAST, a=stage("limit(4) box(snap = round)", "vector(flat)", more=own))
    with pytest.raises(DetcError, match=words):
        case.verify(PICTURES[:1])


def test_either_of_two_tied_maxima_is_right():
    def off(reading, **given):
        return reading.distances({name: np.array(x) for name, x in given.items()})["score"]

    classes = readings.BestClass(np.array([0.4, 0.40001, 0.2]))
    assert off(classes, labels=0) < 1e-4 < off(classes, labels=2)

    heat = np.zeros((1, 3, 4))
    heat[0, 0, 0], heat[0, 2, 3] = 0.9, 0.89999
    peaks = readings.Peaks([heat], np.array([[2.0, 0, 10], [0, 2, 20]]), refines=False)
    assert off(peaks, keypoints=[[16, 24]]) < 1e-4 < off(peaks, keypoints=[[14, 24]])

    text = readings.Text(np.array([[0.9, 0, 0.1], [0.5, 0, 0.49999], [0.9, 0, 0.1], [0, 1, 0]]))
    assert text.results()["symbols"].tolist() == [0, 1, -1, -1]
    assert off(text, symbols=[0, 0, 1]) < 1e-4 < min(off(text, symbols=x) for x in ([0], [1, 0]))
