"""Least squares that a share of wrong equations cannot spoil."""

import numpy as np

from detc.compiler.reference import Array

_ROUNDS = 8


def robustly(factors: Array, results: Array, prior: Array, pull: Array | float) -> Array:
    """The x for which `factors @ x` is mostly `results`.

    `pull` draws each unknown towards its `prior`, as so many equations would.
    """
    is_sound = np.isfinite(results) & np.isfinite(factors).all(1)
    factors, results = factors[is_sound], results[is_sound]
    ridge, weights, found = (
        np.diag(np.broadcast_to(pull, prior.shape)),
        np.ones(len(results)),
        prior,
    )
    for _ in range(_ROUNDS if len(results) else 0):
        weighted = factors.T * weights
        found = np.linalg.lstsq(
            weighted @ factors + ridge, weighted @ results + ridge @ prior, rcond=None
        )[0]
        errors = abs(factors @ found - results)
        weights = 1 / (1 + (errors / (2 * np.median(errors) + 1e-9)) ** 2)
    return found
