"""The compiler's passes, in order."""

import onnx_ir as ir
from torch import nn

from detc.compiler.compiled import Compiled
from detc.compiler.loading.environment import quiet
from detc.compiler.loading.model import load_model
from detc.compiler.lowering.int8.calibration import calibrate
from detc.compiler.lowering.legality import require_legal
from detc.compiler.lowering.lower import lower
from detc.compiler.planning.limits import require_within_limits
from detc.compiler.planning.plan import Plan
from detc.compiler.planning.resolve import resolve
from detc.compiler.provenance import describe
from detc.compiler.spec.spec import Spec
from detc.runtime import metadata
from detc.runtime.progress import announce


def make_plan(spec: Spec, live: nn.Module | None = None) -> Plan:
    with quiet():
        loaded = load_model(spec, live)  # a stock detector that is ours to change
        plan = resolve(spec, loaded)  # no setting, size or anchor is left open
    require_within_limits(plan)
    return plan


def lower_plan(plan: Plan) -> ir.Model:
    with quiet():
        plan = calibrate(plan)  # for int8, every learned tensor has a range
        model = lower(plan)  # every tensor has a shape, and every node names its step
    announce(f"Checking the graph for {plan.target}")
    require_legal(model, plan)  # static, and nothing that the target or the spec rules out
    return model


def compile_plan(plan: Plan) -> Compiled:
    model = lower_plan(plan)
    model.metadata_props[metadata.KEY] = describe(plan, model.graph).model_dump_json()
    return Compiled(ir.to_proto(model))
