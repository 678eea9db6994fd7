import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

from detc.compiler.ops import winograd
from support.graphs import evaluate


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
