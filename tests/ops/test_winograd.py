import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

from detc.compiler.graph.control import while_needed
from detc.compiler.lowering import convolutions
from detc.compiler.ops import winograd
from support import zoo
from support.cases import Case, shared
from support.graphs import evaluate, floats


@pytest.mark.parametrize("shape", [(1, 5, 1, 1), (3, 5, 14, 14), (2, 5, 61, 83), (1, 5, 8, 12)])
def test_a_chain_of_convolutions(shape):
    torch.manual_seed(0)
    x, bias = torch.randn(shape), torch.randn(7)
    weights = [torch.randn(7, c, side, side) / (c * side) for c, side in ((5, 3), (7, 3), (7, 1))]

    def chain(op, planes):
        first, second, third, shift = *(w.numpy() for w in weights), op.constant(bias.numpy())
        table = winograd.convolve(op, winograd.to_table(op, planes), first, shift, relu=True)
        table = winograd.convolve(op, table, second, shift, relu=False)
        return winograd.to_planes(op, table), winograd.pointwise(op, table, third, shift)

    hidden = conv2d(conv2d(x, weights[0], bias, padding=1).relu(), weights[1], bias, padding=1)
    ours = evaluate(chain, x.numpy(), target="onnxruntime")
    np.testing.assert_allclose(ours[0], hidden, atol=1e-5)
    np.testing.assert_allclose(ours[1], conv2d(hidden, weights[2], bias), atol=1e-5)


@pytest.mark.parametrize("family", ["mask", "keypoint", "retina", "fcos"])
def test_whole_models_with_every_convolution_that_can_take_it(family, monkeypatch):
    monkeypatch.setattr(convolutions, "MIN_CHANNELS", zoo.WIDTH)
    monkeypatch.setattr(convolutions, "MIN_TILES", 1)
    case = Case(family, "export.target=onnxruntime", "input.batch=2")
    case.matches()
    ours, direct = (
        [n.op_type for n in c.compiled.proto.graph.node] for c in (case, shared(family))
    )
    assert ours.count("Conv") <= direct.count("Conv") - 4


@pytest.mark.parametrize("live", [0, 2, 3])
def test_trips_that_are_not_needed_leave_zeros(live):
    def double(op, rows, needed):
        return while_needed(op, needed, lambda trip: [op.Gather(rows, trip) * 2])

    needed = np.arange(3) < live
    doubled = evaluate(double, floats([[1], [2], [3]]), needed, target="onnxruntime")
    assert doubled[:, 0].tolist() == (needed * [2, 4, 6]).tolist()
