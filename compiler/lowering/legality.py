"""The checks that every graph passes before anything is written."""

from collections.abc import Iterator

import onnx_ir as ir

from detc.compiler.errors import TargetError
from detc.compiler.graph.builder import step_of
from detc.compiler.planning.limits import MAX_FILE_BYTES
from detc.compiler.planning.plan import Plan
from detc.compiler.targets import rules
from detc.compiler.targets.checker import Blocker, check, check_target, static_rules
from detc.grammar.diagnostics import Diagnostic


def require_legal(model: ir.Model, plan: Plan) -> None:
    if problems := list(_problems(model, plan)):
        raise TargetError(*problems)


def _problems(model: ir.Model, plan: Plan) -> Iterator[Diagnostic]:
    spec, target = plan.spec, plan.target
    for blocker in check(model, static_rules(loops=target.lowering.loops)):
        for step in _steps(blocker):
            yield spec.problem(
                step, f"`{step}` is not static: {blocker.reason}", "change that layer"
            )
    for blocker in check_target(model, target):
        for step in _steps(blocker):
            message = f"{target} would refuse `{step}`: {blocker.reason}"
            yield spec.problem(step, message, "change this, or choose another `target`")
    forbidden = rules.Refuse(spec["export.forbid"], "is forbidden", source="the spec")
    for blocker in check(model, [forbidden]):
        steps = ", ".join(f"`{step}`" for step in _steps(blocker))
        yield spec.problem("export.forbid", blocker.reason, f"but it is needed by {steps}")
    tensors = (value.const_value for value in model.graph.initializers.values())
    if (size := sum(tensor.nbytes for tensor in tensors if tensor)) > MAX_FILE_BYTES:
        message = (
            f"with its constants the model takes {size / 2**30:.1f} GB, and one ONNX file holds 2"
        )
        yield spec.problem("model", message, "try `precision = fp16`")


def _steps(blocker: Blocker) -> list[str]:
    names = (step_of(node) if "/" in node else "input" for node in blocker.nodes)
    return list(dict.fromkeys(names)) or ["export"]
