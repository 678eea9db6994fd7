"""The check for NaN and infinity."""

import numpy as np

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import Role


def all_finite(op: Ops, batch: int, *tensors: Value) -> Value:
    """Tensors that start with the batch -> [B,1]. A sum carries any NaN or infinity."""
    with op.marked(Role.FINITE_CHECK):
        lines = [op.Reshape(tensor, [batch, tensor.size // batch]) for tensor in tensors]
    sums = [line.sum(1) for line in lines]
    total = op.Concat(*sums, axis=1).sum(1) if len(sums) > 1 else sums[0]
    return op.Abs(total) < float(np.finfo(np.float32).max)
