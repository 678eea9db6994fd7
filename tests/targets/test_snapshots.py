"""How each step lowers for each target. `--update-snapshots` rewrites them."""

from collections import Counter, defaultdict
from pathlib import Path

import onnx_ir as ir
import pytest

from detc.compiler.targets.catalog import TARGETS
from support.cases import Case

# Their nodes are the exporter's, and change with torch.
LEARNED = ("backbone", "head")
CASES = {
    "mask": ["postprocess.masks=image", "proposals.top=1000", "proposals.limit=1000"],
    "keypoint": ["input.max_height=75", "input.max_width=100"],
    "retina": ["postprocess.top=4000", "input.color=bgr", "preprocess.crop.top=5"],
    "ssd": [],
}


def outline(proto):
    steps = defaultdict(Counter)
    for node in ir.from_proto(proto).graph.all_nodes():
        step, result = node.name.partition("/")[0], node.outputs[0]
        shown = node.op_type in ("TopK", "Loop")
        detail = {"Cast": f":{result.dtype.name.lower()}"}.get(
            node.op_type, f"{result.shape}" * shown
        )
        steps[step][node.op_type + detail] += 1
    return [
        f"  {step}: " + ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
        for step, counts in steps.items()
        if not step.endswith(LEARNED)
    ]


@pytest.mark.parametrize("target", [*TARGETS, "tensorrt 10.3"])
def test_lowering(target, snapshot):
    name, *version = target.split()
    export = [f"export.target={name}", *(f"export.version={number}" for number in version)]
    lines = []
    for family, settings in CASES.items():
        lines += [
            " ".join([family, *settings]),
            *outline(Case(family, *settings, *export).compiled.proto),
        ]
    snapshot(
        Path(__file__).parent / "snapshots" / f"{target.replace(' ', '-')}.txt",
        "\n".join(lines) + "\n",
    )
