"""The ops of torch's that its exporter cannot write. Grounding DINO's masks of text need these."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset18

_op: Any = opset18


def _running(reduction: str, position: str) -> Callable[..., Any]:
    """Each place sees the elements up to it, and its own in place of the later ones."""

    def translated(self: Any, dim: int) -> tuple[Any, Any]:
        axis = dim % len(self.shape)
        places = np.arange(self.shape[axis])
        seen = _op.Gather(self, _constant(np.minimum(places[:, None], places)), axis=axis)
        values = getattr(_op, reduction)(seen, _constant(np.array([axis + 1])), keepdims=0)
        found = getattr(_op, position)(seen, axis=axis + 1, keepdims=0, select_last_index=1)
        own_places = places.reshape(-1, *[1] * (len(self.shape) - axis - 1))
        return values, _op.Min(found, _constant(own_places))

    return translated


def _constant(array: Any) -> Any:
    return _op.Constant(value=ir.tensor(array))


MISSING_OPS: dict[Any, Any] = {
    torch.ops.aten.cummax.default: _running("ReduceMax", "ArgMax"),
    torch.ops.aten.cummin.default: _running("ReduceMin", "ArgMin"),
}
