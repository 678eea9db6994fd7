"""The model as a short graph of calls."""

import json
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from detc.compiler.common import taps
from detc.compiler.graph import Ops
from detc.compiler.graph.builder import empty_model
from detc.compiler.graph.functions import as_step
from detc.compiler.lowering import (
    controls,
    detect,
    heads,
    instances,
    outputs,
    pictures,
    pooling,
    proposing,
    reading,
    scoring,
    stages,
)
from detc.compiler.lowering.data import InputTensor, Named, Taps
from detc.compiler.lowering.networks import run_whole_network
from detc.compiler.program import (
    Program,
    Ref,
    Step,
    described,
    layers,
    postprocess,
    preprocess,
    proposals,
)
from detc.compiler.program.kinds import Kind
from detc.compiler.program.outputs import Masks, Outputs, PrototypeMasks, Restore
from detc.compiler.program.stages import RunStage
from detc.compiler.targets.catalog import release

Lowering = Callable[..., Kind | tuple[Kind, ...]]
"""Takes the builder, the step, and then the step's operands by name. Returns its results."""
Values = Mapping[Ref[Kind], Kind]

LOWERINGS: dict[type[Step], Lowering] = {
    preprocess.Input: pictures.convert,
    preprocess.Crop: pictures.crop,
    preprocess.Resize: pictures.resize,
    preprocess.Normalize: pictures.normalize,
    preprocess.Pad: pictures.pad,
    layers.Backbone: heads.backbone,
    layers.DenseHead: heads.dense_head,
    layers.ProposalHead: heads.proposal_head,
    layers.LayOut: pooling.lay_out,
    layers.BoxPool: pooling.box_pool,
    layers.BoxHead: heads.box_head,
    layers.MaskHead: instances.mask_head,
    layers.KeypointHead: instances.keypoint_head,
    described.Predict: reading.predict,
    described.ReadByFunction: reading.by_function,
    described.ReadColumns: reading.by_columns,
    described.ReadKeypoints: reading.keypoints,
    described.ReadValues: reading.values,
    described.ClassScores: reading.class_scores,
    described.Select: reading.select,
    proposals.ProposalTop: proposing.top,
    proposals.ProposalThreshold: proposing.threshold,
    proposals.ProposalNms: proposing.suppress,
    proposals.ProposalLimit: proposing.limit,
    postprocess.ReadControls: controls.read,
    postprocess.SoftmaxScores: scoring.softmax_scores,
    postprocess.TopOfLevel: scoring.top_of_level,
    postprocess.TopOfClass: scoring.top_of_class,
    postprocess.Top: scoring.top,
    postprocess.Threshold: scoring.threshold,
    postprocess.Only: scoring.only,
    postprocess.Nms: detect.suppress,
    postprocess.Merge: detect.merge,
    postprocess.Rank: detect.rank,
    postprocess.Limit: detect.limit,
    Restore: outputs.restore,
    Masks: outputs.masks,
    PrototypeMasks: outputs.prototype_masks,
    RunStage: stages.run,
    Outputs: outputs.tensors,
}


def _builder(program: Program) -> Ops:
    export = program.export
    return Ops(empty_model(), release(export.target, export.version).without(export.forbid).choices)


def lower_a_stage_alone(program: Program, stage: RunStage) -> ir.Model:
    """Only its network, for one crop."""
    op = _builder(program)
    crop = op.input(taps.CANVAS, ir.DataType.FLOAT, (1, program.input.channels, *stage.crop))
    run = partial(run_whole_network, op, stage.network, crop, singly=False)
    for name, value in zip(stage.outputs, as_step(op, stage.place.key, run), strict=False):
        op.output(name, value)
    return op.model


def lower(program: Program) -> ir.Model:
    op = _builder(program)
    values = _inputs(op, program)
    for step in program.steps:
        results = as_step(op, step.place.key, partial(_lower_step, op, step, values))
        values |= zip(step.results, results, strict=True)
    tensors = values[program.the(Outputs).result]
    assert isinstance(tensors, Named)
    for name, value in tensors.values.items():
        op.output(name, value)
    common.RemoveUnusedNodesPass()(op.model)
    op.model.metadata_props[taps.KEY] = json.dumps(_tapped(values))
    return op.model


def _inputs(op: Ops, program: Program) -> dict[Ref[Kind], Kind]:
    values: dict[Ref[Kind], Kind] = {}
    for given in program.inputs:
        dtype = ir.DataType.from_numpy(np.dtype(given.dtype))
        shape = (program.input.batch, *given.shape)
        values[given.ref] = InputTensor(op.input(given.ref.name, dtype, shape))
    return values


def _lower_step(op: Ops, step: Step, values: Values) -> tuple[Kind, ...]:
    operands = {name: _operand(getattr(step, name), values) for name in step.operand_kinds()}
    results = LOWERINGS[type(step)](op, step, **operands)
    return results if isinstance(results, tuple) else (results,)


def _operand(
    given: Ref[Kind] | tuple[Ref[Kind], ...] | None, values: Values
) -> Kind | tuple[Kind, ...] | None:
    if isinstance(given, tuple):
        return tuple(values[ref] for ref in given)
    return None if given is None else values[given]


def _tapped(values: Values) -> dict[str, str | None]:
    every = (found.values for found in values.values() if isinstance(found, Taps))
    return {tap: value.inner.name for by_name in every for tap, value in by_name.items()}
