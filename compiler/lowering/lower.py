"""The whole graph, stage by stage."""

import json
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from torch import Tensor

from detc.compiler.errors import SpecError, TargetError
from detc.compiler.graph import Ops
from detc.compiler.graph.builder import TAPS, BuildError, PastLimit
from detc.compiler.lowering.layers import run_layers
from detc.compiler.lowering.outputs import add_outputs
from detc.compiler.lowering.preprocess import preprocess
from detc.compiler.planning.plan import Plan
from detc.compiler.planning.probe import named_features


def lower(plan: Plan) -> ir.Model:
    export = plan.spec.settings.export
    op = Ops(plan.target, export.opset, export.forbid)
    build(op, plan)
    return finish(op)


def build(op: Ops, plan: Plan) -> None:
    try:
        _stages(op, plan)
    except BuildError as error:
        message = f"`{error.step}` cannot be lowered: {error.reason}"
        key = "export.opset" if "needs opset" in error.reason else error.step
        kind = SpecError if isinstance(error, PastLimit) else TargetError
        raise kind(plan.spec.problem(key, message, error.hint)) from error


def _stages(op: Ops, plan: Plan) -> None:
    canvas, scene = preprocess(op, plan)
    with op.step("model.backbone"):
        features = run_layers(op, plan, plan.model.backbone, _features, canvas)
        scene.features = dict(zip(plan.shapes.features, features, strict=True))
        # A later ReLU could swallow a NaN, so the heads' own checks are not enough.
        for name, value in zip(scene.features, scene.checked(op, *features), strict=True):
            op.tap(f"features.{name}", value)
    found = plan.family.lower(op, plan, scene)
    with op.step("export.outputs"):
        add_outputs(op, plan, scene, found)


def _features(backbone: Any, canvas: Tensor) -> list[Tensor]:
    return list(named_features(backbone(canvas)).values())


def finish(op: Ops) -> ir.Model:
    """The builder's graph as a model with no dead node, in the oldest file format that holds it."""
    version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", op.opset)])
    model = ir.Model(op.graph, ir_version=version, producer_name="detc")
    common.RemoveUnusedNodesPass()(model)
    model.metadata_props[TAPS] = json.dumps(op.taps())
    return model
