"""How each step lowers for each target. `--update-snapshots` rewrites them."""

from pathlib import Path

import pytest

from detc.compiler.driver import pipeline
from detc.compiler.passes.manager import passes_for, run_passes
from support.cases import WHOLE_TARGETS, Case
from support.graphs import floats, written
from support.wiring import outline

CASES = {
    "mask": ["postprocess.masks=image", "proposals.top=1000", "proposals.limit=1000"],
    "keypoint": ["input.max_height=75", "input.max_width=100"],
    "retina": ["postprocess.top=4000", "input.color=bgr", "preprocess.crop.top=5"],
    "ssd": [],
}


def after_the_passes(program):
    """Its nodes still have their roles."""
    model, goal = pipeline.lower_to_calls(program), pipeline.calibrated_goal(program)
    run_passes(model, goal, passes_for(goal))
    return model.graph


@pytest.mark.parametrize("target", [*WHOLE_TARGETS, "tensorrt 10.3"])
def test_lowering(target, snapshot):
    name, *version = target.split()
    export = [f"export.target={name}", *(f"export.version={number}" for number in version)]
    lines = []
    for family, settings in CASES.items():
        graph = after_the_passes(Case(family, *settings, *export).program)
        lines += [" ".join([family, *settings]), *(f"  {line}" for line in outline(graph))]
    snapshot(
        Path(__file__).parent / "snapshots" / f"{target.replace(' ', '-')}.txt",
        "\n".join(lines) + "\n",
    )


@pytest.mark.parametrize(
    "rewired",
    [
        lambda op, x, y: (y - x) * 2 + x.sum(0),
        lambda op, x, y: (x - y) * 2 + y.sum(0),
        lambda op, x, y: (x - y) * 3 + x.sum(0),
        lambda op, x, y: (x + x.sum(0)) * 2 - y,
    ],
)
def test_an_outline_notices_other_wiring_of_the_same_ops(rewired):
    def lines(function):
        return list(outline(written(function, floats([1, 2]), floats([3, 4])).graph))

    before, after = lines(lambda op, x, y: (x - y) * 2 + x.sum(0)), lines(rewired)
    assert before[0].partition(":")[2] == after[0].partition(":")[2]
    assert before[0] != after[0]
