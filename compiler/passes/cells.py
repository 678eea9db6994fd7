"""Computes a tensor at only a few of its cells, by following it back to the feature maps."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import FLOAT, Ops, Value
from detc.compiler.graph.marks import copy_marks, role_of
from detc.compiler.graph.nodes import (
    ELEMENTWISE,
    attributes_of,
    axis_of,
    is_plain_convolution,
    order_of,
    shape_of,
    weight_and_bias,
)
from detc.compiler.ops.select import pixel_rows, unravel
from detc.compiler.passes.columns import cut_by, matching_axis, with_side

# Patches overlap, and a small product is less efficient than a convolution of a whole map.
_LARGEST_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Picks:
    """[B,K] places along one axis."""

    index: Value

    @property
    def count(self) -> int:
        return self.index.shape[1]


class Sampler:
    def __init__(self, op: Ops, needed: Collection[ir.Node | None]) -> None:
        """The `needed` nodes run on whole maps anyway, so their results are only read."""
        self._op, self._needed = op, needed
        self._done: dict[tuple[ir.Value, int, Picks], Value] = {}

    def at(self, value: Value, axis: int, picks: Picks) -> Value:
        """The same tensor, with only the picked places along `axis`. Axis 0 is the batch."""
        if (key := (value.inner, axis, picks)) not in self._done:
            node, found = value.inner.producer(), None
            # A single place saves no work, and a Reshape's other axes of 1 would pass for it.
            if node is not None and node not in self._needed and value.shape[axis] > 1:
                with self._op.marked(role_of(node)):
                    found = self._through(node, value, axis, picks)
            self._done[key] = self._read(value, axis, picks) if found is None else found
        return self._done[key]

    def _read(self, value: Value, axis: int, picks: Picks) -> Value:
        batch, op = picks.index.shape[0], self._op
        if batch == 1:
            return op.Gather(value, picks.index[0], axis=axis)
        whole = op.Expand(value, list(with_side(value.shape, 0, batch)))
        return op.GatherElements(whole, self._spread(picks.index, whole.shape, axis), axis=axis)

    def _spread(self, values: Value, shape: tuple[int, ...], axis: int) -> Value:
        """[B,K] -> `shape`, with K along `axis`."""
        lined = _along(values, len(shape), axis)
        return self._op.Expand(lined, list(with_side(shape, axis, values.shape[1])))

    def _through(self, node: ir.Node, value: Value, axis: int, picks: Picks) -> Value | None:
        op, kind = self._op, node.op_type
        sources = [Value(op, source) for source in node.inputs if source is not None]
        if kind == "Transpose" and order_of(node)[0] == 0:
            return self.at(sources[0], order_of(node)[axis], picks).transpose(*order_of(node))
        if kind in ("Reshape", "Unsqueeze", "Squeeze", "Flatten"):
            return self._reshaped(sources[0], value.shape, axis, picks)
        if kind == "Concat" and axis_of(node) == axis:
            return self._of_levels(sources, axis, picks)
        if cuts := cut_by(node):
            across, part = cuts[value.inner.index() or 0]
            if across in (0, axis):
                return None
            picked = self.at(sources[0], axis, picks)
            return picked[(slice(None),) * across + (slice(part.start, part.stop),)]
        if _keeps_cells_apart(node, axis):
            rank = len(value.shape)
            operands = [
                None if source is None else self._broadcast(Value(op, source), rank, axis, picks)
                for source in node.inputs[: 1 if kind == "Conv" else None]
            ]
            weights = sources[1:] if kind == "Conv" else []
            return op.emit(kind, [*operands, *weights], attributes_of(node))[0]
        return None

    def _broadcast(self, operand: Value, rank: int, axis: int, picks: Picks) -> Value:
        shape = (1,) * (rank - len(operand.shape)) + operand.shape
        return operand if shape[axis] == 1 else self.at(operand.reshape(*shape), axis, picks)

    def _reshaped(
        self, source: Value, shape: tuple[int, ...], axis: int, picks: Picks
    ) -> Value | None:
        batch, inner = picks.index.shape[0], matching_axis(shape, axis, source.shape)
        wanted = with_side(with_side(shape, 0, batch), axis, picks.count)
        if source.shape[0] != shape[0]:
            return None
        if inner:
            return self.at(source, inner, picks).reshape(*wanted)
        is_of_planes = len(source.shape) == 4 and math.prod(source.shape[2:]) == shape[axis]
        if is_of_planes and source.shape[0] == batch and axis == len(shape) - 1:
            cells = _Patches(self, self._op, picks, source.shape).around(source, 0)
            return cells.reshape(batch, picks.count, -1).transpose(0, 2, 1).reshape(*wanted)
        return None

    def _of_levels(self, levels: list[Value], axis: int, picks: Picks) -> Value:
        """Each level is sampled for every pick, since no shape may depend on where those fall."""
        op, start, joined = self._op, 0, None
        for level in levels:
            count = level.shape[axis]
            within = Picks(op.Min(op.Max(picks.index - start, 0), count - 1))
            picked = self.at(level, axis, within)
            is_its = _along(picks.index > start - 1, len(level.shape), axis)
            joined = picked if joined is None else op.Where(is_its, picked, joined)
            start += count
        assert joined is not None
        return joined

    def is_needed(self, node: ir.Node | None) -> bool:
        return node is None or node in self._needed


class _Patches:
    """Squares of one map's cells around each pick, as [B*K,side*side,C]."""

    def __init__(self, sampler: Sampler, op: Ops, picks: Picks, shape: tuple[int, ...]) -> None:
        self._sampler, self._op, self._picks = sampler, op, picks
        self._size = shape[2:]
        self._row, self._column = unravel(op, picks.index.reshape(-1, 1), shape[3])
        self._done: dict[tuple[ir.Value, int], Value] = {}

    def around(self, planes: Value, reach: int) -> Value:
        """What lies outside the map is left as any finite number."""
        if (key := (planes.inner, reach)) not in self._done:
            node, found = planes.inner.producer(), None
            if node is not None and self._is_worth_following(node, reach):
                with self._op.marked(role_of(node)):
                    found = self._through(node, reach)
            self._done[key] = self._read(planes, reach) if found is None else found
        return self._done[key]

    def _is_worth_following(self, node: ir.Node, reach: int) -> bool:
        cells = self._picks.count * (2 * reach + 1) ** 2
        return not self._sampler.is_needed(node) and cells < _LARGEST_SHARE * math.prod(self._size)

    def _through(self, node: ir.Node, reach: int) -> Value | None:
        op = self._op
        if node.op_type == "Conv":
            return self._convolved(node, reach)
        operands = [None if source is None else Value(op, source) for source in node.inputs]
        is_simple = (
            operand is None or operand.size == 1 or operand.shape == shape_of(node.outputs[0])
            for operand in operands
        )
        if node.op_type not in ELEMENTWISE or not all(is_simple):
            return None

        def patch_of(operand: Value) -> Value:
            return operand.reshape() if operand.size == 1 else self.around(operand, reach)

        patches = [None if operand is None else patch_of(operand) for operand in operands]
        return op.emit(node.op_type, patches, attributes_of(node))[0]

    def _convolved(self, conv: ir.Node, reach: int) -> Value | None:
        op, parameters = self._op, weight_and_bias(conv)
        side = next((side for side in (1, 3) if is_plain_convolution(conv, side=side)), None)
        if parameters is None or side is None or conv.inputs[0] is None:
            return None
        (weight, bias), wider = parameters, reach + side // 2
        patches = self.around(Value(op, conv.inputs[0]), wider)
        if side > 1:
            patches = patches * self._inside(wider)  # the convolution's own padding
        if side > 1 and reach:
            patches = op.Gather(patches, _windows(reach).ravel(), axis=1)
        taps = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
        product = op.Gemm(patches.reshape(-1, taps.shape[1]), taps, bias, transB=1)
        copy_marks(conv, product.inner.producer())
        return product.reshape(patches.shape[0], -1, len(weight))

    def _places(self, reach: int) -> tuple[Value, Value]:
        down, across = np.indices([2 * reach + 1] * 2).reshape(2, -1) - reach
        return self._row + down, self._column + across

    def _inside(self, reach: int) -> Value:
        (rows, columns), (height, width) = self._places(reach), self._size
        is_inside = (rows > -1) & (rows < height) & (columns > -1) & (columns < width)
        return is_inside.to(FLOAT)[..., None]

    def _read(self, planes: Value, reach: int) -> Value:
        op, (height, width), (batch, count) = self._op, self._size, self._picks.index.shape
        rows, columns = self._places(reach)
        first = np.repeat(np.arange(batch), count)[:, None] * height * width
        index = op.Min(op.Max(rows * width + columns, 0), height * width - 1) + first
        return op.Gather(pixel_rows(planes), index)


def _windows(reach: int) -> np.ndarray:
    """For each cell of a patch, its 3x3 neighbours in the patch that is one cell wider."""
    wider = np.arange((2 * reach + 3) ** 2).reshape(2 * reach + 3, -1)
    return np.lib.stride_tricks.sliding_window_view(wider, (3, 3))


def _along(values: Value, rank: int, axis: int) -> Value:
    """[B,K] -> ones but for the batch, and for K at `axis`."""
    batch, count = values.shape
    return values.reshape(*with_side((batch,) + (1,) * (rank - 1), axis, count))


def _keeps_cells_apart(node: ir.Node, axis: int) -> bool:
    if node.op_type in ("Concat", "Softmax"):
        return axis_of(node) not in (0, axis)
    if node.op_type == "Conv":  # such as the mean over a distance's bins
        return (
            axis > 1 and len(shape_of(node.outputs[0])) == 4 and is_plain_convolution(node, side=1)
        )
    return node.op_type in ELEMENTWISE
