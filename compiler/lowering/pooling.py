"""RoIAlign on the backbone's features. Poolers of the same levels share one table."""

from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.context import Context
from detc.compiler.ops.roi_align import Pyramid, flatten_pyramid, roi_align
from detc.compiler.program.networks import Pooler
from detc.runtime.contract import Limit


def lay_out(op: Ops, context: Context, pooler: Pooler) -> Pyramid:
    if pooler.features not in context.pyramids:
        levels = [context.features[name] for name in pooler.features]
        context.pyramids[pooler.features] = flatten_pyramid(op, levels)
    return context.pyramids[pooler.features]


def pool(op: Ops, context: Context, pooler: Pooler, boxes: Value) -> Value:
    """[B,N,4] -> [B*N,C,*bins]."""
    pooled, too_few_samples = roi_align(op, lay_out(op, context, pooler), boxes, pooler)
    if pooler.adaptive:
        context.flag(Limit.ROI_SAMPLES, too_few_samples)
    return pooled
