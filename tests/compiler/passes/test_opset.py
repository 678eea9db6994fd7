import numpy as np
import pytest

from detc.compiler.graph.errors import BuildError
from support.graphs import build, evaluate, floats

X = floats(np.random.default_rng(0).normal(0, 3, (2, 3, 4, 4)))


def test_an_uneven_split_goes_down_to_opset_17():
    parts = evaluate(lambda op, x: op.emit("Split", [x], {"axis": 1, "num_outputs": 2}, 2), X)
    assert [part.shape[1] for part in parts] == [2, 1]


def test_an_op_that_the_opset_lacks_is_refused():
    with pytest.raises(BuildError, match="needs opset 18"):
        build(lambda op, x: op.BitwiseNot(x.to(op.index_type)), X)
