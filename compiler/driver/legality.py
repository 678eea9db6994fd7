"""The checks that every graph passes before anything is written."""

import importlib.util
from collections.abc import Iterator

import onnx_ir as ir

from detc.compiler.common.errors import TargetError
from detc.compiler.common.maxima import MAX_FILE_BYTES
from detc.compiler.common.node_names import step_of
from detc.compiler.common.places import Places
from detc.compiler.driver.compiled import Compiled
from detc.compiler.graph.marks import origin_of
from detc.compiler.passes.definition import Goal
from detc.compiler.program import Program
from detc.compiler.targets import rules
from detc.compiler.targets.catalog import release
from detc.compiler.targets.checker import Blocker, check, check_target, static_rules
from detc.compiler.targets.target import Release
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.jobs import trial
from detc.runtime.model.backends import device_of
from detc.runtime.model.metadata import Cuts
from detc.runtime.system.progress import announce


def require_fit(program: Program, target: Release) -> None:
    """Before any long work."""
    if target.host_rules is not None and not program.is_one_network:
        message = f"{target.target} takes a detector that is one network, and an R-CNN is two"
        hint = "choose another `target`, or a model such as SSD, RetinaNet, FCOS or a YOLO"
        raise TargetError(program.at("export.target").problem(message, hint))


def require_legal(model: ir.Model, goal: Goal, parts: Cuts | None, at: Places) -> None:
    if problems := list(_problems(model, goal, parts, at)):
        raise TargetError(*problems)


def require_runnable(compiled: Compiled, program: Program) -> None:
    """No rule knows every fault of a runtime, so one that is here gets to try the file."""
    backend = release(program.export.target).backend or "onnxruntime"
    if device_of(backend) != "cpu" or importlib.util.find_spec(backend) is None:
        return
    announce(f"Trying the model on {backend}")
    if failure := trial.failure_of(compiled.proto.SerializeToString(), backend):
        hint = "try another `target` or `precision`, and please report this to detc's maintainers"
        message = f"the compiled model does not run on {backend}: {failure}"
        raise TargetError(program.at("export.target").problem(message, hint))


def _problems(model: ir.Model, goal: Goal, parts: Cuts | None, at: Places) -> Iterator[Diagnostic]:
    for blocker in check(model, static_rules(loops=goal.target.choices.has_any_loop)):
        for step in _steps(blocker):
            yield at(step).problem(f"`{step}` is not static: {blocker.reason}", "change that layer")
    for blocker in check_target(model, goal.target, parts):
        for step in _steps(blocker):
            layer = _first_layer(model, blocker, step)
            message = f"{goal.target} would refuse `{step}`{layer}: {blocker.reason}"
            yield at(step).problem(message, "change this, or choose another `target`")
    for blocker in check(model, [rules.Refuse(goal.forbid, "is forbidden", source="the spec")]):
        steps = ", ".join(f"`{step}`" for step in _steps(blocker))
        hint = f"but it is needed by {steps}"
        if blocker.reason.startswith("TopK"):
            hint = "but every compiled model ranks its detections with it, even with `nms(off)`"
        yield at("export.forbid").problem(blocker.reason, hint)
    tensors = (
        value.const_value
        for each_graph in model.graphs()
        for value in each_graph.initializers.values()
    )
    if (size := sum(tensor.nbytes for tensor in tensors if tensor)) > MAX_FILE_BYTES:
        message = (
            f"with its constants the model takes {size / 2**30:.1f} GB, and one ONNX file holds 2"
        )
        yield at("model").problem(message, "try `precision = fp16`")


def _steps(blocker: Blocker) -> list[str]:
    names = (step_of(node) or "input" for node in blocker.nodes)
    return list(dict.fromkeys(names)) or ["export"]


def _first_layer(model: ir.Model, blocker: Blocker, step: str) -> str:
    """In words, by its name in the user's model."""
    refused = {name for name in blocker.nodes if step_of(name) == step}
    origins = (origin_of(node) for node in model.graph.all_nodes() if node.name in refused)
    layers = list(dict.fromkeys(filter(None, origins)))
    others = f" and {len(layers) - 1} more" if len(layers) > 1 else ""
    return f", at its layer `{layers[0]}`{others}" if layers else ""
