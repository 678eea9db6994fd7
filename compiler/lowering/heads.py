"""The backbone, and the heads that predict boxes."""

from detc.compiler.common import taps
from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import NetworkKind
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import EncodedBoxes, Objectness, Pooled, Predictions, Proposals
from detc.compiler.lowering.networks import run_network
from detc.compiler.lowering.pooling import pool
from detc.compiler.ops.select import DEAD
from detc.compiler.program.networks import Backbone, BoxHead, BoxPool, DenseHead, ProposalHead


def as_canvas(op: Ops, context: Context, pictures: Value) -> Value:
    context.taps[taps.CANVAS] = canvas = pictures.transpose(0, 3, 1, 2)
    if context.program.input.dtype == "float32":
        context.check_finite(op, canvas)
    return canvas


def backbone(op: Ops, context: Context, step: Backbone, pictures: Value) -> list[Value]:
    canvas = as_canvas(op, context, pictures)
    features = run_network(op, step.network, canvas, kind=NetworkKind.BACKBONE)
    # A later ReLU could swallow a NaN, so the heads' own checks are not enough.
    context.check_finite(op, *features)
    context.features = dict(zip(step.features, features, strict=True))
    context.taps |= {taps.feature(name): value for name, value in context.features.items()}
    return features


def dense_head(op: Ops, context: Context, step: DenseHead, features: list[Value]) -> Predictions:
    results = run_network(op, step.network, *features)
    context.check_finite(op, *results)
    context.taps |= zip(map(taps.head, step.outputs), results, strict=True)
    logits, numbers, *centredness = results
    boxes = EncodedBoxes(numbers, op.constant(step.anchors.boxes[None]), step.code)
    return Predictions(logits, boxes, step.anchors.per_level, *centredness)


def proposal_head(
    op: Ops, context: Context, step: ProposalHead, features: list[Value]
) -> Objectness:
    results = run_network(op, step.network, *features)
    context.check_finite(op, *results)
    levels = len(step.anchors.per_level)
    return Objectness(results[:levels], results[levels:], step.anchors, step.code)


def box_pool(op: Ops, context: Context, step: BoxPool, proposals: Proposals) -> Pooled:
    context.taps[taps.POOLED] = features = pool(op, context, step.pooler, proposals.boxes)
    return Pooled(features, proposals)


def box_head(op: Ops, context: Context, step: BoxHead, pooled: Pooled) -> Predictions:
    logits, offsets = run_network(op, step.network, pooled.features)
    context.check_finite(op, logits, offsets)
    context.taps |= {taps.head("logits"): logits, taps.head("offsets"): offsets}
    batch, count = pooled.proposals.logits.shape
    return Predictions(
        logits.reshape(batch, count, -1),
        EncodedBoxes(offsets.reshape(batch, count, -1, 4), pooled.proposals.boxes, step.code),
        per_level=(count,),
        alive=pooled.proposals.logits > DEAD,
    )
