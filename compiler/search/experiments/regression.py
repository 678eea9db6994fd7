"""Least squares that a share of wrong equations cannot spoil."""

import numpy as np

from detc.compiler.reference import Array

_ROUNDS = 8


def robustly(
    factors: Array, results: Array, prior: Array, pull: Array | float, start: Array | None = None
) -> Array:
    """The x for which `factors @ x` is mostly `results`.

    `pull` draws each unknown towards its `prior`, as so many equations would. Where the wrong
    equations weigh most, it needs a `start` that is nearly right.
    """
    is_sound = np.isfinite(results) & np.isfinite(factors).all(1)
    factors, results = factors[is_sound], results[is_sound]
    ridge, found = np.diag(np.broadcast_to(pull, prior.shape)), start
    for _ in range(_ROUNDS if len(results) else 0):
        weighted = factors.T if found is None else factors.T * _trust(factors @ found - results)
        sums = weighted @ factors + ridge, weighted @ results + ridge @ prior
        found = np.linalg.lstsq(*sums, rcond=None)[0]
    return prior if found is None else found


def _trust(errors: Array) -> Array:
    return np.asarray((1 + (errors / (2.5 * np.median(abs(errors)) + 1e-9)) ** 2) ** -2)
