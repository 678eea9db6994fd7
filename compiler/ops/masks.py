"""From the mask head to one mask for each detection."""

from collections.abc import Sequence

import numpy as np

from detc.compiler.graph import FLOAT, UINT8, Ops, Value
from detc.compiler.graph.marks import Role
from detc.compiler.ops.select import take


def class_logits(op: Ops, hidden: Value, classes: Value, weight: Value, bias: Value) -> Value:
    """[N,C,M,M] through only each row's own class of a last [classes,C] layer -> [N,M,M]."""
    count, channels, height, width = hidden.shape
    of_its_class = op.Gather(weight, classes.reshape(count, 1))
    with op.marked(Role.ON_FEATURES):
        logits = of_its_class @ hidden.reshape(count, channels, -1)
    return logits.reshape(count, height, width) + op.Gather(bias, classes.reshape(count, 1, 1))


def select_class(op: Ops, logits: Value, classes: Value) -> Value:
    """[N,classes,M,M] -> [N,M,M]."""
    with op.marked(Role.ON_FEATURES):
        return take(op, logits, classes.reshape(-1, 1))[:, 0]


def paste_masks(
    op: Ops, masks: Value, boxes: Value, size: Value, *, frame: Sequence[int], origin: Sequence[int]
) -> Value:
    """[B,K,M,M] in [B,K,4] boxes, on pictures of size [B,2] at `origin` -> [B,K,*frame].

    A bilinear resize is a matrix on each side. Like torchvision's, it fills the box grown by one
    cell of zeros and truncated to whole pixels.
    """
    cells = masks.shape[-1]
    centre = (boxes[..., 2:] + boxes[..., :2]) * 0.5
    half = (boxes[..., 2:] - boxes[..., :2]) * 0.5 * ((cells + 2) / cells)
    first, last = _truncate(op, centre - half), _truncate(op, centre + half)
    scale = (cells + 2) / op.Max(last - first + 1, 1)

    def weights(axis: int) -> Value:
        """[B,K,pixels,M]. Only the cells of zeros reach outside the box."""
        pixels = op.constant(np.arange(frame[axis]) - origin[axis], FLOAT)
        corner = 1 - axis
        position = scale[..., corner, None] * (pixels - first[..., corner, None] + 0.5) - 0.5
        inside = (pixels >= 0) & (pixels < size[:, None, axis, None])
        position = op.Where(inside, position, -1)
        rows = np.arange(1, masks.shape[2 + axis] + 1)
        return op.Relu(1 - op.Abs(position[..., None] - rows))

    return weights(0) @ masks @ weights(1).transpose(0, 1, 3, 2)


def binarize(op: Ops, masks: Value, threshold: float) -> Value:
    # TensorRT makes uint8 only from floats.
    return (masks > threshold).to(FLOAT).to(UINT8)


def _truncate(op: Ops, x: Value) -> Value:
    # Not two casts, which runtimes are apt to cancel.
    return op.Where(x < 0, op.Ceil(x), op.Floor(x))
