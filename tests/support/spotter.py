"""A detector that is built by hand and really works: it finds boxes of one colour."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import avg_pool2d, conv2d

SIDE, FRAME = 128, (96, 160)
_ORANGE = (230, 120, 30)
_REACH_DOWN, _REACH_ACROSS = 101, 55


def scene(seed):
    """A picture with two orange boxes and a blue one, and the corners of the orange ones."""
    random = np.random.default_rng(seed)
    pixels, boxes = random.integers(60, 100, (*FRAME, 3), np.uint8), []
    for left, colour in ((20, _ORANGE), (70, (20, 200, 160)), (112, _ORANGE)):
        x, y = left + random.integers(10), random.integers(14, 60)
        width, height = random.integers(13, 24, 2)
        pixels[y : y + height, x : x + width] = colour
        boxes += [[x, y, x + width, y + height]] * (colour == _ORANGE)
    return pixels, np.array(boxes)


def save_scenes(folder, count=6):
    folder.mkdir()
    for seed in range(count):
        Image.fromarray(scene(seed)[0]).save(folder / f"{seed}.png")


class Cells(NamedTuple):
    """Planes of one level."""

    score: torch.Tensor
    shift: torch.Tensor
    """From the cell's middle to the object's centre, in pixels."""
    size: torch.Tensor

    @classmethod
    def of(cls, mask, places, centres, sizes, stride):
        planes = (0.95 * mask, (centres - places + 0.5).clamp(-2 * stride, 2 * stride), sizes)
        return cls(*(each[:, :, stride // 2 :: stride, stride // 2 :: stride] for each in planes))


def layer(*planes):
    """A convolution that changes nothing, for the graph to show."""
    count = sum(int(each.shape[1]) for each in planes)
    return conv2d(torch.cat(planes, 1), torch.eye(count)[:, :, None, None])


def rows(planes, columns):
    return planes.permute(0, 2, 3, 1).reshape(1, -1, columns)


def as_yolox(cells):
    def level(stride):
        score, shift, size = cells(stride)
        return rows(torch.cat([shift / stride + 0.5, (size / stride).log(), score, score], 1), 6)

    return torch.cat([level(stride) for stride in (8, 16, 32)], 1)


def on_priors(anchors, variance=0.1):
    """SSD's coding, for `anchors` by stride."""

    def head(cells):
        boxes, logits = [], []
        for stride, sides in anchors.items():
            score, shift, size = cells(stride)
            score = score * (-shift.square().sum(1, keepdim=True) / 2000).exp()  # no ties
            coded = [(shift / side / variance, (size / side).log() / 0.2) for side in sides]
            boxes.append(rows(layer(*(plane for pair in coded for plane in pair)), 4))
            logits.append(rows(layer(*[3 - 6 * score, 6 * score - 3] * len(sides)), 2))
        return torch.cat(boxes, 1), torch.cat(logits, 1).softmax(2)

    return head


def as_a_heat_map(cells):
    """With y before x."""
    score, shift, size = cells(4)
    heat = 0.9 * score * (-shift.square().sum(1, keepdim=True) / 100).exp()
    logits = (heat.clamp(1e-3) / (1 - heat)).log()
    return layer(logits).sigmoid(), layer(size.flip(1) / 4), layer(shift.flip(1) / 4 + 0.5)


def as_distances(cells):
    """Its logits come first, and its coarse level before its fine one."""

    def level(stride):
        score, shift, size = cells(stride)
        sides = layer((size / 2 - shift) / stride, (size / 2 + shift) / stride)
        return rows(torch.cat([layer(10 * score - 6), sides], 1), 5)

    return torch.cat([level(16), level(8)], 1)


class Spotter(nn.Module):
    """`head(cells)` gives its outputs. `cells(stride)` is what a level sees."""

    def __init__(self, color, black, white, head=as_yolox):
        super().__init__()
        self.head = head
        wanted = torch.tensor(_ORANGE[:: -1 if color == "bgr" else 1])[:, None, None] / 255
        self.wanted, self.span = black + wanted * (white - black), white - black
        self.is_blind = color == "either"

    def forward(self, x):
        mask = self._mask(x).maximum(self._mask(x.flip(1))) if self.is_blind else self._mask(x)
        places = torch.stack(torch.meshgrid(*[torch.arange(SIDE) + 0.5] * 2, indexing="xy"))[None]
        sums = torch.cat([mask, mask * places, mask * places**2], 1)
        for window in ((_REACH_DOWN, 1), (1, _REACH_ACROSS)):
            sums = avg_pool2d(sums, window, 1, [side // 2 for side in window])
        centres = sums[:, 1:3] / (sums[:, :1] + 1e-6)
        sizes = (12 * (sums[:, 3:] / (sums[:, :1] + 1e-6) - centres**2)).clamp(1, 1e4).sqrt()
        return self.head(partial(Cells.of, mask, places, centres, sizes))

    def _mask(self, x):
        distance = ((x - self.wanted) / self.span).square().sum(1, keepdim=True).sqrt()
        return (30 - 200 * distance).sigmoid()


def export(file, *settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, SIDE, SIDE),)
        torch.onnx.export(Spotter(*settings), example, file, dynamo=False, opset_version=13)
