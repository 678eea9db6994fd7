"""The verdict fails closed: what did not run cannot pass."""

from dataclasses import replace

import pytest

from detc.compiler.verification import verifier
from detc.compiler.verification.verdict import Check, Question, Result, Status, decide
from support.cases import DEMO_PICTURES, demo

BOXES = frozenset(["boxes"])
EVERYTHING = Question(BOXES, *[True] * 8)


def passing(confirms=BOXES, **others):
    """A result for every check. `others` are by the check's name, and None leaves one out."""
    results = {check.value: Result.of(check) for check in Check}
    results["your_code"] = replace(results["your_code"], confirms=confirms)
    return list(filter(None, (results | others).values()))


def test_nothing_is_no_pass():
    assert decide(Question(BOXES), []).verdict == "inconclusive"


@pytest.mark.parametrize("check", Check)
def test_a_required_check_that_did_not_run_leaves_a_doubt(check):
    confirms = frozenset() if check is Check.BEHAVIOUR else BOXES
    assert decide(EVERYTHING, passing(confirms)).verdict in ("verified", "faithful")
    for absent in (None, Result(check, Status.SKIPPED)):
        decision = decide(EVERYTHING, passing(confirms, **{check.value: absent}))
        assert decision.verdict == "inconclusive"
        assert f"`{check.value}` did not run" in decision.causes(Status.DOUBTFUL)[0]


def test_verified_needs_every_part_to_be_confirmed():
    with_masks = replace(EVERYTHING, parts=BOXES | {"masks"})
    assert decide(with_masks, passing()).verdict == "faithful"
    assert decide(with_masks, passing(with_masks.parts)).verdict == "verified"


def test_a_failure_outweighs_a_doubt_and_offers_only_what_would_mend_it():
    failed = replace(Result.of(Check.AP_KEPT, reasons=["it fell"]), would_pass={"ap_tolerance": 2})
    doubtful = Result.of(Check.PICTURES, doubts=["too few"])
    decision = decide(EVERYTHING, passing(ap_kept=failed, pictures=doubtful))
    assert (decision.verdict, decision.would_pass) == ("failed", {"ap_tolerance": 2})
    stale = Result.of(Check.FRESH, reasons=["stale"])
    assert decide(EVERYTHING, passing(ap_kept=failed, fresh=stale)).would_pass == {}


@pytest.mark.slow
def test_a_check_that_the_verifier_forgets_is_named(monkeypatch):
    results = verifier.Tally.results
    monkeypatch.setattr(verifier.Tally, "results", lambda tally: results(tally)[:-1])
    assert str(demo().verify(DEMO_PICTURES)).startswith("inconclusive: the check `outputs` did not")


@pytest.mark.slow
def test_the_json_keeps_the_keys_of_earlier_releases():
    found = demo().verify(DEMO_PICTURES).to_dict()
    earlier = (
        "verdict backend precision tolerances mismatch_tolerance pictures detections matched "
        "mismatches worst limits_hit ties reasons failures divergence would_pass bounds ap saved "
        "padding skipped notes reference doubts confident fitting model worst_match "
        "description_checked parts_not_checked own_code baseline ap_by_class"
    )
    added = "checks changes coco_ap behaviour stages simulated"
    assert found.keys() == {*earlier.split(), *added.split()}
    assert (found["checks"]["detections"], found["checks"]["your_code"]) == ("passed", "skipped")
