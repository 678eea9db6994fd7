"""A small classifier of metals, and the Python that runs it on a detector's boxes."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from detc.runtime import Detections

SIDE, METALS = 32, 4


def build() -> nn.Module:
    widths = [(3, 12), (12, 16), (16, 24)]
    blocks = (nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in widths)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(24, METALS))


def crop(rgb: NDArray[np.uint8], box: NDArray[np.float32]) -> Tensor:
    import cv2  # only `verify` and training need it

    left, top, right, bottom = box.round().clip(0).astype(int)
    part = rgb[top:bottom, left:right]
    pixels = cv2.resize(part, (SIDE, SIDE)) if part.size else np.zeros((SIDE, SIDE, 3), np.uint8)
    return (torch.tensor(pixels).permute(2, 0, 1) / 255 - 0.5) / 0.25


@cache
def _trained() -> nn.Module:
    network = build()
    network.load_state_dict(load_file(Path(__file__).with_name("metal.safetensors")))
    return network.eval().requires_grad_(False)


def classify(rgb: NDArray[np.uint8], found: Detections) -> dict[str, Any]:
    """What a program would do without detc. `verify` holds the stage to it."""
    scores, labels = (
        _trained()(torch.stack([crop(rgb, box) for box in found.boxes])).softmax(1).max(1)
    )
    return {"labels": labels, "scores": scores}
