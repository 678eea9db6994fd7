"""A detector whose answers a test dictates, and small second networks for it."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

from support.cases import Case
from support.pictures import picture

FRAME = (60, 84)
PICTURES = [picture(seed, *FRAME) for seed in range(2)]
BLANK = np.zeros((*FRAME, 3), np.uint8)
# Ordinary ones, and then one that is partly outside, a tiny, an empty and one wholly outside.
BOXES = np.array(
    [
        [10.3, 8.6, 41.2, 50.1],
        [40.5, 5.5, 80.5, 30.5],
        [22.9, 30.2, 38.1, 47.7],
        [-9.2, 35.4, 20.6, 71.3],
        [60.2, 40.1, 60.9, 40.5],
        [30.0, 20.0, 30.0, 20.0],
        [95.0, 70.0, 120.0, 90.0],
    ],
    np.float32,
)
LABELS = [0, 1, 0, 0, 0, 0, 0]
_IN_THE_BOX = np.array([[0.3, 0.35], [0.7, 0.3], [0.5, 0.55], [0.35, 0.8], [0.7, 0.75]], np.float32)
POINTS = BOXES[:, None, :2] + _IN_THE_BOX * (BOXES[:, None, 2:] - BOXES[:, None, :2])

_DETECTOR = """
model {{ onnx = "{folder}/detector.onnx" classes = ["cat", "dog"] }}
input {{ {size} }}
preprocess {{ resize(height = 60, width = 84) }}
head {{ boxes() scores() keypoints(count = 5, values = 2) values(count = 2) }}
postprocess {{ threshold(0.3) nms(off) limit(8) restore(clip = false) each({each}) }}
verify {{ description = trusted }}
"""


class Dictated(nn.Module):
    """It finds `BOXES` in any picture that is not black."""

    def forward(self, x):
        scores = np.eye(2)[LABELS] * np.linspace(0.9, 0.5, len(BOXES))[:, None] + 0.01
        rows = np.c_[BOXES, scores, POINTS.reshape(len(BOXES), -1), BOXES[:, :2] / 10]
        is_lit = (x.flatten(1).amax(1) > 0)[:, None, None]
        return torch.tensor(rows, dtype=torch.float32) * is_lit


class Second(nn.Module):
    """Of a 32x24 crop. It has the batch of 1 written into it, as most published ones have."""

    OUTPUTS = ("flat", "few", "points", "heat", "xs", "ys", "steps")

    def __init__(self, fixed=True):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.first, self.second = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 2, 1)
            self.third, self.last = nn.Conv2d(8, 8, 3, 1, 1), nn.Linear(384, 24)
        self.fixed = fixed

    def forward(self, x):
        planes = self.third(self.second(self.first(x).relu()).relu())
        count = 1 if self.fixed else x.shape[0]
        flat = 5 * self.last(planes.reshape(count, 384))
        heat, steps = planes[:, :3], planes[:, :5].mean(3).transpose(1, 2)
        steps = steps - steps.mean(1, keepdim=True)
        return flat, flat[:, :4], flat[:, 4:13], heat, heat.amax(2), heat.amax(3), 20 * steps


def export(module, file, size, names=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, *size),)
        free = {"dynamic_axes": {"x": [0]}} if isinstance(module, Dictated) else {}
        torch.onnx.export(
            module, example, file, dynamo=False, input_names=["x"], output_names=names, **free
        )


def stage(region, read, model="", more="", size=(32, 24)):
    return f"""model {{ onnx = "second.onnx" {model} }} region {{ {region} }}
    preprocess {{
      resize(height = {size[0]}, width = {size[1]})
      normalize(mean = [0.4, 0.5, 0.6], std = [0.2, 0.25, 0.3])
    }}
    read {{ {read} }} {more}"""


def with_stages(folder, *settings, size="height = 60 width = 84", second=None, **stages):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    export(Dictated(), folder / "detector.onnx", FRAME)
    network = second or Second()
    export(network, folder / "second.onnx", getattr(network, "SIZE", (32, 24)), network.OUTPUTS)
    for name, text in stages.items():
        (folder / f"{name}.det").write_text(text)
    each = ", ".join(f'{name} = "{folder.as_posix()}/{name}.det"' for name in stages)
    return Case(
        None, *settings, text=_DETECTOR.format(folder=folder.as_posix(), size=size, each=each)
    )
