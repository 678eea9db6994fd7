"""The inputs by which a host sets the threshold and the IoU."""

import operator
from functools import reduce

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.lowering.data import Controls, Flags, InputTensor
from detc.compiler.program.postprocess import ReadControls
from detc.runtime.model.contract import Limit


def read(
    op: Ops, step: ReadControls, thresholds: InputTensor | None, iou: InputTensor | None
) -> tuple[Controls, Flags]:
    given = [control.value for control in (thresholds, iou) if control is not None]
    strays = reduce(
        operator.or_, ((~_is_a_share(control)).to(FLOAT).sum(1) > 0 for control in given)
    )
    shares = (
        None if control is None else _as_a_share(op, control.value) for control in (thresholds, iou)
    )
    return Controls(*shares), Flags({Limit.CONTROLS: strays})


def _is_a_share(values: Value) -> Value:
    """Not NaN either. OpenVINO's own "or equal" lets that pass."""
    return (values > -1e-30) & (values < 1 + 1e-7)


def _as_a_share(op: Ops, values: Value) -> Value:
    """The nearest from 0 to 1, and 1 for NaN."""
    return op.Where(values < 1, op.Max(values, 0), 1)
