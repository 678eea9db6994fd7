"""Runs a target's passes, and holds each to what it requires and ensures."""

from collections.abc import Iterable

import onnx
import onnx_ir as ir
from onnx_ir.passes import PostconditionError, PreconditionError

from detc.compiler.passes import (
    channels_last,
    checks,
    expanding,
    focus,
    folding,
    fusion,
    inlining,
    loop_weights,
    opset,
    precision,
    silu,
    simplifying,
    sinking,
    sparse,
    upsampling,
    weighted_sums,
    winograd,
)
from detc.compiler.passes.bars import skipping
from detc.compiler.passes.conditions import STATIC
from detc.compiler.passes.definition import Condition, Definition, Goal
from detc.compiler.passes.int8 import quantizing, separating, shielding, unsharing
from detc.compiler.passes.rewriter import Rewriter
from detc.compiler.targets.passes import Pass

DEFINITIONS: dict[Pass, Definition] = {
    Pass.FUSE_NORMS: fusion.FUSE_NORMS,
    Pass.INT8_SYMMETRIC: quantizing.SYMMETRIC,
    Pass.INT8_UNSIGNED: quantizing.UNSIGNED,
    Pass.INT8_AFTER_ACTIVATIONS: quantizing.AFTER_ACTIVATIONS,
    Pass.INT8_WHOLE: quantizing.WHOLE,
    Pass.INLINE: inlining.INLINE,
    Pass.FOLD: folding.FOLD,
    Pass.MERGE_FOCUS: focus.MERGE_FOCUS,
    Pass.SKIP_BARS: skipping.SKIP_BARS,
    Pass.ENLARGE_LATE: upsampling.ENLARGE_LATE,
    Pass.SPARSE_HEADS: sparse.SPARSE_HEADS,
    Pass.FP16: precision.FP16,
    Pass.BF16: precision.BF16,
    Pass.WEIGHTED_SUMS: weighted_sums.WEIGHTED_SUMS,
    Pass.WINOGRAD: winograd.WINOGRAD,
    Pass.CHANNELS_LAST: channels_last.CHANNELS_LAST,
    Pass.SIMPLIFY: simplifying.SIMPLIFY,
    Pass.CHEAPEN_CHECKS: checks.CHEAPEN_CHECKS,
    Pass.SINK: sinking.SINK,
    Pass.LOOP_LAYOUT: sinking.BY_PIXEL,
    Pass.UNSHARE: unsharing.UNSHARE,
    Pass.SHIELD: shielding.SHIELD,
    Pass.LOOP_WEIGHTS: loop_weights.LOOP_WEIGHTS,
    Pass.EXACT_SILU: silu.EXACT_SILU,
    Pass.SEPARATE: separating.SEPARATE,
    Pass.EXPAND: expanding.EXPAND,
    Pass.CONVERT_OPSET: opset.CONVERT_OPSET,
}


def passes_for(goal: Goal) -> list[Pass]:
    listed = goal.target.without(goal.forbid).passes
    return [name for name in listed if DEFINITIONS[name].precision in (None, goal.precision)]


def legalize(model: ir.Model, goal: Goal) -> None:
    run_passes(model, goal, passes_for(goal))
    oldest_format = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", goal.opset)])
    model.ir_version = oldest_format


def run_passes(model: ir.Model, goal: Goal, passes: Iterable[Pass]) -> None:
    rewriter = Rewriter(model, goal.target.without(goal.forbid).choices)
    for name in passes:
        definition = DEFINITIONS[name]
        if broken := _broken(definition.requires, model, goal):
            raise PreconditionError(f"the pass `{name.value}` requires that {broken}")
        definition.run(rewriter, goal)
        rewriter.prune()
        if broken := _broken((STATIC, *definition.ensures), model, goal):
            raise PostconditionError(f"the pass `{name.value}` must ensure that {broken}")
    rewriter.record_taps()


def _broken(conditions: Iterable[Condition], model: ir.Model, goal: Goal) -> str | None:
    for condition in conditions:
        if (node := next(condition.offenders(model, goal), None)) is not None:
            return f"{condition.claim}, but see `{node.name}`"
    return None
