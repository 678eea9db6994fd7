"""The model as a short graph of calls."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common

from detc.compiler.common import taps
from detc.compiler.graph import Ops, Value
from detc.compiler.graph.builder import empty_model
from detc.compiler.lowering import (
    detect,
    heads,
    instances,
    outputs,
    pictures,
    proposing,
    reading,
    scoring,
)
from detc.compiler.lowering.context import Context
from detc.compiler.program import (
    Program,
    Step,
    described,
    networks,
    postprocess,
    preprocess,
    proposals,
)
from detc.compiler.targets.catalog import release

Lowering = Callable[[Ops, Context, Any, Any], Any]
"""From a step, and the data that it takes, to the data that it gives."""

LOWERINGS: dict[type[Step], Lowering] = {
    preprocess.Input: pictures.convert,
    preprocess.Crop: pictures.crop,
    preprocess.Resize: pictures.resize,
    preprocess.Normalize: pictures.normalize,
    preprocess.Pad: pictures.pad,
    networks.Backbone: heads.backbone,
    networks.DenseHead: heads.dense_head,
    networks.ProposalHead: heads.proposal_head,
    networks.BoxPool: heads.box_pool,
    networks.BoxHead: heads.box_head,
    networks.MaskHead: instances.mask_head,
    networks.KeypointHead: instances.keypoint_head,
    described.Predict: reading.predict,
    described.ReadColumns: reading.by_columns,
    described.ReadByFunction: reading.by_function,
    described.Select: reading.select,
    proposals.ProposalTop: proposing.top,
    proposals.ProposalThreshold: proposing.threshold,
    proposals.ProposalNms: proposing.suppress,
    proposals.ProposalLimit: proposing.limit,
    postprocess.SoftmaxScores: scoring.softmax_scores,
    postprocess.TopOfLevel: scoring.top_of_level,
    postprocess.TopOfClass: scoring.top_of_class,
    postprocess.Top: scoring.top,
    postprocess.Threshold: scoring.threshold,
    postprocess.Only: scoring.only,
    postprocess.Nms: detect.suppress,
    postprocess.Rank: detect.rank,
    postprocess.Limit: detect.limit,
    postprocess.Restore: outputs.restore,
    postprocess.Masks: outputs.masks,
    postprocess.PrototypeMasks: outputs.prototype_masks,
    postprocess.Outputs: outputs.tensors,
}


def lower(program: Program) -> ir.Model:
    export = program.export
    target = release(export.target, export.version).without(export.forbid)
    op = Ops(empty_model(), target.choices)
    context = Context.start(op, program)
    data: Any = pictures.inputs(op, program.input)
    for step in program.steps:
        data = context.call(op, step.place.key, partial(_lower_step, op, context, step, data))
    for name, value in data.items():
        op.output(name, value)
    common.RemoveUnusedNodesPass()(op.model)
    tapped = {tap: value.inner.name for tap, value in context.taps.items()}
    op.model.metadata_props[taps.KEY] = json.dumps(tapped)
    return op.model


def _lower_step(op: Ops, context: Context, step: Step, data: Any) -> Any:
    result = LOWERINGS[type(step)](op, context, step, data)
    # A step that has nothing to do at this size still keeps its call.
    return op.own(result) if isinstance(result, Value) else result
