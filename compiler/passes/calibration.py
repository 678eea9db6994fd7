"""Runs the networks in float on the user's pictures, and watches what int8 will round."""

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.marks import networks_of
from detc.compiler.passes.definition import Goal
from detc.compiler.passes.int8.choice import Choice, chosen_in
from detc.compiler.passes.manager import run_passes
from detc.compiler.passes.observed import Floats, Observed
from detc.compiler.targets.passes import Pass
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.ort import CpuRunner

_SAMPLED_PIXELS = 1024
_MOST_COVARYING = 2048


class NotFinite(Exception):
    """NaN or infinity arose on a picture."""


def calibrate(model: ir.Model, goal: Goal, batches: Iterable[Tensors]) -> dict[str, list[Observed]]:
    """By each network's step. The model, which must have no Loop to hide a layer, is used up."""
    run_passes(model, goal, [Pass.FUSE_NORMS])
    chosen = {network.step: chosen_in(network, goal) for network in networks_of(model)}
    run_passes(model, goal, [Pass.INLINE])
    op, nodes = Ops(model, goal.target.choices), {node.name: node for node in model.graph}
    watches = {step: _watches(op, _among(nodes, choice)) for step, choice in chosen.items()}
    every = [watch for of_a_step in watches.values() for watch in of_a_step]
    # ONNX Runtime computes the last output first, and can then let go of its tensor.
    for watch in reversed(every):
        op.output(watch.name, watch.figures)
    run_passes(model, goal, [Pass.FOLD, Pass.SIMPLIFY, Pass.EXPAND])
    data = ir.to_proto(model).SerializeToString()
    runner = CpuRunner(data, enable_mem_pattern=False, enable_cpu_mem_arena=False)
    for feeds in batches:
        outputs = runner.run(feeds)
        if not all(np.isfinite(array).all() for array in outputs.values()):
            raise NotFinite
        for watch in every:
            watch.add(outputs[watch.name])
    return {step: [watch.result() for watch in of_a_step] for step, of_a_step in watches.items()}


def _among(nodes: dict[str | None, ir.Node], choice: Choice) -> Choice:
    """Inlining copies a node, and keeps its name."""
    return Choice([nodes[n.name] for n in choice.products], [nodes[n.name] for n in choice.glue])


class _Watch:
    """One tensor's figures, picture after picture."""

    def __init__(self, op: Ops, tensor: Value, *, is_input: bool) -> None:
        self.name = f"figures_{next(op.numbers)}"
        self.figures = _figures(op, tensor, sampled=is_input and tensor.shape[1] <= _MOST_COVARYING)
        self._summaries: list[Floats] = []
        self._covariance: Floats | None = None

    def add(self, figures: Floats) -> None:
        self._summaries.append(figures[:3].copy())
        if len(sample := figures[3:] - figures[2]):
            spread = sample.T @ sample / len(sample)
            self._covariance = spread if self._covariance is None else self._covariance + spread

    def result(self) -> Observed:
        lows, highs, means = np.stack(self._summaries, axis=1)
        return Observed(lows, highs, means.mean(axis=0), self._covariance)


def _watches(op: Ops, choice: Choice) -> list[_Watch]:
    inputs = choice.inputs
    return [_Watch(op, Value(op, tensor), is_input=tensor in inputs) for tensor in choice.tensors]


def _figures(op: Ops, tensor: Value, *, sampled: bool) -> Value:
    """[N,C,...] -> [3 or more,C]: each channel's low, high and mean, then some of the pixels."""
    pixels = tensor.reshape(*tensor.shape[:2], -1).transpose(1, 0, 2).reshape(tensor.shape[1], -1)
    parts = [reduce(pixels, [1]) for reduce in (op.ReduceMin, op.ReduceMax, op.ReduceMean)]
    if sampled:
        order = np.random.RandomState(0).permutation(pixels.shape[1])
        parts.append(op.Gather(pixels, np.sort(order[:_SAMPLED_PIXELS]), axis=1))
    return op.Concat(*parts, axis=1).transpose(1, 0)
