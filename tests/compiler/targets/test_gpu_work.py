"""What a GPU's lowering does outside the learned layers, at torchvision's default sizes."""

import numpy as np
import onnx_ir as ir
import pytest

from detc.compiler.graph.marks import Role
from detc.compiler.ops.finite import all_finite
from detc.compiler.verification.compiled.half import with_explicit_rounding
from support import zoo
from support.cases import Case
from support.graphs import build, longest_top_k_row, runnable

DEFAULT_SIZES = [
    *("input.height=800", "input.width=1333", "postprocess.nms.rounds=1"),
    *("preprocess.resize.min=800", "preprocess.resize.max=1333"),
]
OWN = {
    "mask": ["proposals.top=1000", "proposals.limit=1000", "postprocess.limit=100"],
    "retina": ["postprocess.top=1000", "postprocess.limit=300"],
    "fcos": ["postprocess.top=1000", "postprocess.limit=100"],
}


def widened_maps(proto):
    """The backbone's casts of a map with several channels to fp32."""
    casts = (node for node in ir.from_proto(proto).graph if node.op_type == "Cast")
    return [
        cast.name
        for cast in casts
        if cast.inputs[0].dtype == ir.DataType.FLOAT16 and len(cast.inputs[0].shape) == 4
        if cast.name.startswith("model.backbone") and cast.inputs[0].shape[1] > 1
    ]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cuda", "portable"])
@pytest.mark.parametrize("family", OWN)
@pytest.mark.wide(keep=".*cuda")
def test_no_long_top_k_and_no_copy_for_a_check(family, target):
    settings = [*DEFAULT_SIZES, *OWN[family], f"export.target={target}", "export.precision=fp16"]
    proto = Case(zoo.FAMILIES[family](classes=91), *settings).compiled.proto
    assert 10_000 < longest_top_k_row(proto) <= 20_000
    assert widened_maps(proto) == []


@pytest.mark.parametrize(("value", "is_finite"), [(60_000, True), (1e5, False), (np.nan, False)])
def test_the_check_of_an_fp16_map_is_still_exact(value, is_finite):
    def check(op, planes):
        with op.marked(Role.ON_FEATURES):
            features = op.Conv(planes, np.ones((300, 1, 1, 1), np.float32))
        return all_finite(op, 2, features)

    planes = np.full((2, 1, 9, 9), 60_000, np.float32)
    planes[1, 0, 4, 4] = value
    model = with_explicit_rounding(build(check, planes, target="cuda", precision="fp16"))
    assert runnable(model)(planes).ravel().tolist() == [True, is_finite]
