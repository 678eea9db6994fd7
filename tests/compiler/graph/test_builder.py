import numpy as np
import pytest

from detc.compiler.graph import Ops
from detc.compiler.graph.builder import empty_model
from detc.compiler.graph.errors import BuildError
from detc.compiler.targets.target import Choices
from support.graphs import build, evaluate, floats

X = floats(np.random.default_rng(0).normal(0, 3, (2, 3, 4, 4)))


def test_small_constants_survive():
    assert evaluate(lambda op, x: x + 1e-9, floats([0]))[0] == np.float32(1e-9)


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda op, x: op.NonZero(x), BuildError, "depends on the picture"),
        (lambda op, x: x + np.zeros(5), BuildError, "Add is invalid"),
        (lambda op, x: x.to(op.index_type) * 0.5, TypeError, "would be truncated"),
    ],
)
def test_a_bad_node_is_refused_as_it_is_made(use, error, words):
    with pytest.raises(error, match=words):
        build(use, X)


def test_constants_are_shared_only_if_they_are_equal_throughout():
    op, large = Ops(empty_model(), Choices()), np.zeros(10_000, np.float32)
    nearly = large.copy()
    nearly[1] = -0.0
    assert op.constant(large).inner is op.constant(large.copy()).inner
    assert op.constant(large).inner is not op.constant(nearly).inner
