import numpy as np
import pytest

from detc.compiler.graph.control import while_needed
from support.graphs import evaluate, floats


@pytest.mark.parametrize("live", [0, 2, 3])
def test_trips_that_are_not_needed_leave_zeros(live):
    def double(op, rows, needed):
        return while_needed(op, needed, lambda trip: [op.Gather(rows, trip) * 2])

    needed = np.arange(3) < live
    doubled = evaluate(double, floats([[1], [2], [3]]), needed, target="onnxruntime")
    assert doubled[:, 0].tolist() == (needed * [2, 4, 6]).tolist()
