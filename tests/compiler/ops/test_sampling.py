import numpy as np
import pytest
import torch
from torch.nn.functional import grid_sample
from torchvision.ops import deform_conv2d

from detc.compiler.ops.sampling import deform_conv
from support.graphs import build, evaluate, floats, runnable


@pytest.mark.parametrize(
    ("kernel", "strides", "pads", "dilations", "group", "offset_group"),
    [((3, 3), (1, 1), (1, 1), (1, 1), 1, 1), ((3, 2), (2, 1), (0, 2), (1, 2), 2, 4)],
)
def test_deform_conv_is_torchvisions(kernel, strides, pads, dilations, group, offset_group):
    rng = np.random.default_rng(0)
    planes, weight = (
        floats(rng.normal(size=(2, 8, 9, 7))),
        floats(rng.normal(size=(6, 8 // group, *kernel))),
    )
    bias, taps = floats(rng.normal(size=6)), offset_group * kernel[0] * kernel[1]
    layout = (strides, pads, dilations)
    size = torch.conv2d(torch.tensor(planes), torch.tensor(weight), None, *layout, group).shape[2:]
    offsets = floats(rng.normal(0, 3, (2, 2 * taps, *size)))
    gains = floats(rng.uniform(size=(2, taps, *size)))
    given = {"strides": strides, "pads": pads, "dilations": dilations, "group": group}

    def convolved(op, planes, offsets, gains):
        constants = op.constant(weight), offsets, op.constant(bias)
        return deform_conv(op, planes, *constants, gains, offset_group=offset_group, **given)

    tensors = map(torch.tensor, (planes, offsets, weight, bias))
    expected = deform_conv2d(*tensors, *layout, mask=torch.tensor(gains))
    np.testing.assert_allclose(evaluate(convolved, planes, offsets, gains), expected, atol=1e-4)


@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample_is_torchs(align):
    rng = np.random.default_rng(0)
    planes, grid = floats(rng.normal(size=(2, 3, 5, 8))), floats(rng.normal(size=(2, 6, 7, 2)))
    model = build(lambda op, x, at: op.GridSample(x, at, align_corners=align), planes, grid)
    expected = grid_sample(torch.tensor(planes), torch.tensor(grid), align_corners=bool(align))
    assert "GridSample" not in {node.op_type for node in model.graph.node}
    np.testing.assert_allclose(runnable(model)(planes, grid), expected, atol=1e-5)
