"""Rounds the weights ahead of the quantiser, so that their errors cancel on the user's pictures.

Channels move together, so what rounding takes from one can be given back through those that are
still to be rounded (Frantar et al., GPTQ, 2022). The bias takes up the mean of what is left.
"""

from collections import defaultdict

import numpy as np
import onnx_ir as ir

from detc.compiler.graph.nodes import Array, replace_weights, weight_and_bias
from detc.compiler.passes.int8.choice import data_of
from detc.compiler.passes.observed import Observed

# Keeps the covariance invertible, and the weights from leaning on what calibration hardly saw.
_DAMPING = 0.01


def round_weights(products: list[ir.Node], seen: dict[ir.Value, Observed], levels: int) -> None:
    """To whole steps from -`levels` to `levels`, with one step for each output."""
    sharing = defaultdict(list)
    for node in products:
        if weight_and_bias(node) and node.attributes.get_int("group") in (None, 1):
            sharing[node.inputs[1]].append(node)
    for nodes in sharing.values():
        weights, biases = zip(*filter(None, map(weight_and_bias, nodes)), strict=True)
        inputs = [seen[data_of(node)[0]] for node in nodes]
        known = [found.covariance for found in inputs if found.covariance is not None]
        taps = weights[0].reshape(*weights[0].shape[:2], -1)
        rounded = round_taps(taps, np.sum(known, axis=0) if known else None, levels)
        drift = (rounded - taps).sum(axis=2)
        corrected = [bias - drift @ found.means for bias, found in zip(biases, inputs, strict=True)]
        replace_weights(nodes, rounded.reshape(weights[0].shape), corrected)


def round_taps(taps: Array, covariance: Array | None, levels: int) -> Array:
    """[outputs,C,taps], given the [C,C] covariance of the inputs."""
    step = np.maximum(abs(taps).max(axis=(1, 2), keepdims=True), 1e-30) / levels
    steps = taps / step
    if covariance is None or not covariance.any():
        return np.asarray(np.rint(steps) * step)
    columns = steps.transpose(1, 0, 2).reshape(len(covariance), -1)
    rounded = _with_feedback(columns, covariance, levels)
    rounded = rounded.reshape(len(covariance), len(taps), -1).transpose(1, 0, 2)
    # The quantiser finds the step again from each output's largest weight.
    return np.asarray(np.where(abs(steps) > levels - 1e-3, np.rint(steps), rounded) * step)


def _with_feedback(columns: Array, covariance: Array, levels: int) -> Array:
    """[C,N]. The liveliest channels go first, while there are most others to make up for them."""
    order = np.argsort(-covariance.diagonal(), kind="stable")
    damped = covariance[np.ix_(order, order)].astype(np.float64)
    damped += _DAMPING * damped.diagonal().mean() * np.eye(len(order))
    shares = np.linalg.cholesky(np.linalg.inv(damped)).astype(np.float32)
    rounded, errors = np.empty_like(columns), np.empty_like(columns)
    for turn, channel in enumerate(order):
        wanted = columns[channel] - shares[turn, :turn] @ errors[:turn]
        rounded[channel] = np.rint(wanted).clip(-levels, levels)
        errors[turn] = (wanted - rounded[channel]) / shares[turn, turn]
    return rounded
