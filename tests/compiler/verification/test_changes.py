"""The rule for fewer bits, on made-up detections whose damage is known."""

import re

import numpy as np
import pytest

from detc.compiler.reference import Rows, Rules
from detc.compiler.spec.schema import Verify
from detc.compiler.verification.below_fp32 import judge_changes
from detc.compiler.verification.measures.changes import ChangeCounter, changes_between
from detc.compiler.verification.measures.matching import match_loosely
from detc.compiler.verification.measures.tolerances import tolerances_of
from detc.compiler.verification.verdict import Status
from detc.runtime.results.boxes import Upright

THRESHOLD = 0.3
RULES = Rules(np.full(3, THRESHOLD, np.float32), None, None, 0.5, False, False, 100)
APART = np.array([[120 * n, 0, 120 * n + 100, 100] for n in range(8)], float)


def passing(boxes, scores, labels):
    kept = scores > THRESHOLD
    return Rows(Upright(boxes[kept]), scores[kept], labels[kept])


def judged(pictures, noise=0.0, damage=lambda *rows: rows, **settings):
    """About six detections a picture, whose scores `noise` moves both ways."""
    random, counter = np.random.default_rng(0), ChangeCounter()
    allowed = tolerances_of(Verify(**settings), "int8")
    for _ in range(pictures):
        scores, labels = random.uniform(0.1, 0.95, 8), random.integers(0, 3, 8)
        theirs = passing(APART, scores, labels)
        ours = passing(*damage(APART, scores + random.normal(0, noise, 8), labels))
        pairs = match_loosely(ours, theirs, {})
        counter.add(changes_between(ours, theirs, pairs, RULES, allowed.forgiven))
    return judge_changes(counter, allowed)


DAMAGE = {
    "lower scores": lambda boxes, scores, labels: (boxes, scores - 0.06, labels),
    "higher scores": lambda boxes, scores, labels: (boxes, scores + 0.06, labels),
    "a raised threshold": lambda boxes, scores, labels: (boxes, scores * (scores > 0.36), labels),
    "shifted boxes": lambda boxes, scores, labels: (boxes + 2, scores, labels),
    "a changed class": lambda boxes, scores, labels: (
        boxes,
        scores,
        labels ^ (APART[:, 0] == 0) * (labels < 2),
    ),
}


@pytest.mark.parametrize(("noise", "pictures"), [(0.001, 6), (0.03, 100)], ids=["fp16", "int8"])
def test_rounding_passes(noise, pictures):
    assert judged(pictures, noise).status is Status.PASSED


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_fails_though_every_change_is_within_int8s_tolerances(name):
    assert judged(300, 0.01, DAMAGE[name]).status is Status.FAILED
    assert all(judged(n, 0.01, DAMAGE[name]).status is not Status.PASSED for n in (2, 16, 50))


def test_too_few_pictures_say_how_many_would_do():
    (doubt,) = judged(12, 0.06).causes
    enough = int(re.search(r"12 pictures cannot tell enough, and about (\d+) like", doubt)[1])
    assert 12 < enough < 400 and judged(2 * enough, 0.06).status is Status.PASSED
    assert "there are only" in judged(2).causes[0]


def test_the_users_own_tolerances_decide():
    failed = judged(300, 0.01, DAMAGE["a raised threshold"])
    assert (
        judged(300, 0.01, DAMAGE["a raised threshold"], **failed.would_pass).status is Status.PASSED
    )
    assert judged(300, 0.01, DAMAGE["shifted boxes"], box_tolerance=3.0).status is Status.PASSED
