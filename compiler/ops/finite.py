"""The check for NaN and infinity."""

import numpy as np

from detc.compiler.graph import FLOAT, Ops, Value


def all_finite(op: Ops, batch: int, *tensors: Value) -> Value:
    """Tensors that start with the batch -> [B,1]. A sum carries any NaN or infinity."""
    sums = [_in_any_form(op, tensor.to(FLOAT)).reshape(batch, -1).sum(1) for tensor in tensors]
    total = op.Concat(*sums, axis=1).sum(1) if len(sums) > 1 else sums[0]
    return op.Abs(total) < float(np.finfo(np.float32).max)


def _in_any_form(op: Ops, tensor: Value) -> Value:
    """The check must not be all that needs a transpose, or a change of the runtime's layout."""
    source, order = tensor.untransposed()
    if source is not tensor:
        return source if order[0] == 0 else tensor
    return op.GlobalAveragePool(tensor) if len(tensor.shape) == 4 else tensor
