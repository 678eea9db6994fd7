"""Ops written in terms of others, for when a target lacks one or a spec forbids it.

Each takes the node's inputs and attributes, and gives None for a case that it does not cover.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from detc.compiler.graph import BOOL, FLOAT, Ops, Value
from detc.compiler.ops.sampling import grid_sample
from detc.compiler.targets.rules import has_partial_windows

_NEAREST = {
    "mode": "nearest",
    "coordinate_transformation_mode": "asymmetric",
    "nearest_mode": "floor",
}


def _clip(op: Ops, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else op.Max(x, low)
    return x if high is None else op.Min(x, high)


def _softmax(op: Ops, x: Value, axis: int = -1) -> Value:
    powers = op.Exp(x - x.max(axis))
    return powers / powers.sum(axis)


def _gemm(op: Ops, a: Value, b: Value, c: Value | None = None, **attributes: Any) -> Value | None:
    if (
        attributes.get("alpha", 1) != 1
        or attributes.get("beta", 1) != 1
        or attributes.get("transA")
    ):
        return None
    product = a @ (b.transpose(1, 0) if attributes.get("transB") else b)
    return product if c is None else product + c


def _layer_norm(
    op: Ops, x: Value, scale: Value, bias: Value | None = None, **attributes: Any
) -> Value:
    axes = list(range(attributes.get("axis", -1) % len(x.shape), len(x.shape)))
    scaled = _standardize(op, x, axes, attributes.get("epsilon", 1e-5)) * scale
    return scaled if bias is None else scaled + bias


def _instance_norm(op: Ops, x: Value, scale: Value, bias: Value, epsilon: float = 1e-5) -> Value:
    axes = list(range(2, len(x.shape)))
    per_channel = (-1, *[1] * len(axes))
    standard = _standardize(op, x, axes, epsilon)
    return standard * scale.reshape(*per_channel) + bias.reshape(*per_channel)


def _standardize(op: Ops, x: Value, axes: list[int], epsilon: float) -> Value:
    centred = x - op.ReduceMean(x, axes)
    return centred / op.Sqrt(op.ReduceMean(centred * centred, axes) + epsilon)


def _pad(
    op: Ops, x: Value, pads: Value, fill: Value | None = None, **attributes: Any
) -> Value | None:
    if attributes.get("mode", "constant") != "constant" or pads.constant is None:
        return None
    if (pads.constant < 0).any():
        return None
    fill = op.constant(0, x.dtype) if fill is None else fill
    for axis, (before, after) in enumerate(pads.constant.reshape(2, -1).T.tolist()):
        if before or after:
            head, tail = (_filler(op, fill, x, axis, size) for size in (before, after))
            x = op.Concat(*head, x, *tail, axis=axis)
    return x


def _filler(op: Ops, fill: Value, x: Value, axis: int, size: int) -> list[Value]:
    return [op.Expand(fill, [*x.shape[:axis], size, *x.shape[axis + 1 :]])] if size else []


def is_nearest(attributes: dict[str, Any]) -> bool:
    """Whether a Resize with these attributes is a feature pyramid's."""
    return _NEAREST.items() <= attributes.items()


def _resize(
    op: Ops,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    **attributes: Any,
) -> Value | None:
    if sizes is None or sizes.constant is None or not is_nearest(attributes):
        return None
    for axis, (old, new) in enumerate(zip(x.shape, sizes.constant.tolist(), strict=True)):
        if old != new:
            x = op.Gather(x, op.constant(np.arange(new) * old // new, op.index_type), axis=axis)
    return x


def _integers_as_floats(op_type: str) -> Callable[..., Value | None]:
    """Exact for the counts that detc reduces, which stay far below 2^24."""

    def expand(op: Ops, x: Value, *inputs: Value, **attributes: Any) -> Value | None:
        if not x.dtype.is_integer():
            return None
        return op.emit(op_type, [x.to(FLOAT), *inputs], attributes)[0].to(x.dtype)

    return expand


def _where(op: Ops, condition: Value, x: Value, y: Value) -> Value | None:
    return (condition & x) | (~condition & y) if x.dtype == BOOL else None


def _hard_sigmoid(op: Ops, x: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return op.Clip(x * alpha + beta, 0, 1)


def _space_to_depth(op: Ops, x: Value, blocksize: int) -> Value:
    """Each result is one tap of a convolution."""
    channels, window = x.shape[1], (blocksize, blocksize)
    taps = np.eye(channels * blocksize**2).reshape(-1, *window, channels).transpose(0, 3, 1, 2)
    return op.Conv(x, taps, strides=window)


def _average_pool(op: Ops, x: Value, **attributes: Any) -> Value | None:
    """Where windows reach over the edge: a convolution, and a gain for each place."""
    is_plain = attributes.get("auto_pad", "NOTSET") == "NOTSET" and "dilations" not in attributes
    if len(x.shape) != 4 or not is_plain or not has_partial_windows(attributes):
        return None
    window, strides = attributes["kernel_shape"], attributes.get("strides", (1, 1))
    pads, counts = list(attributes.get("pads", [0] * 4)), []
    for axis, (length, side, stride) in enumerate(zip(x.shape[2:], window, strides, strict=True)):
        before, after = pads[axis], pads[axis + 2]
        whole = math.ceil if attributes.get("ceil_mode") else math.floor
        starts = np.arange(whole((before + length + after - side) / stride) + 1) * stride - before
        if starts[-1] >= length:  # runtimes disagree on a window that lies wholly outside
            return None
        low, high = (
            (-before, length + after) if attributes.get("count_include_pad") else (0, length)
        )
        counts.append(np.minimum(starts + side, high) - np.maximum(starts, low))
        pads[axis + 2] = max(after, int(starts[-1]) + side - length)
    area, channels = math.prod(window), x.shape[1]
    taps = np.full((channels, 1, *window), 1 / area)
    means = op.Conv(x, taps, strides=strides, pads=pads, group=channels)
    return op.Mul(means, area / np.outer(*counts))


def _flatten(op: Ops, x: Value, axis: int = 1) -> Value:
    return x.reshape(math.prod(x.shape[:axis]), -1)


EXPANSIONS: dict[str, Callable[..., Value | None]] = {
    "Abs": lambda op, x: op.Max(x, 0 - x),
    "AveragePool": _average_pool,
    "Ceil": lambda op, x: 0 - op.Floor(0 - x),
    "Clip": _clip,
    "Flatten": _flatten,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda op, x: op.ReduceMean(x, list(range(2, len(x.shape)))),
    "GridSample": grid_sample,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda op, x: x * op.HardSigmoid(x, alpha=1 / 6, beta=0.5),
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "Less": lambda op, x, y: op.Greater(y, x),
    "LessOrEqual": lambda op, x, y: (x < y) | op.Equal(x, y),
    "Max": lambda op, x, y: op.Where(x < y, y, x),
    "Min": lambda op, x, y: op.Where(y < x, y, x),
    "Mish": lambda op, x: x * op.Tanh(op.Softplus(x)),
    "Or": lambda op, x, y: ~(~x & ~y),
    "Pad": _pad,
    "ReduceMax": _integers_as_floats("ReduceMax"),
    "ReduceSum": _integers_as_floats("ReduceSum"),
    "Relu": lambda op, x: op.Max(x, 0),
    "Resize": _resize,
    "Sigmoid": lambda op, x: 1 / (1 + op.Exp(0 - x)),
    "Softmax": _softmax,
    "SpaceToDepth": _space_to_depth,
    "Where": _where,
}
PARTIAL = {"AveragePool", "Gemm", "GridSample", "Pad", "ReduceMax", "ReduceSum", "Resize", "Where"}
"""The expansions that cover only some cases."""
