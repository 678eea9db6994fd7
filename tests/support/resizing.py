"""Each library's own resize of uint8 pixels."""

import cv2
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import InterpolationMode, functional


def by_opencv(pixels, size):
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_LINEAR)


def by_area(pixels, size):
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)


def by_pillow(pixels, size):
    return Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR)


def by_torchvision(pixels, size):
    return functional.resize(torch.tensor(pixels).permute(2, 0, 1), size).permute(1, 2, 0)


def by_torchvisions_bicubic(pixels, size):
    planes = torch.tensor(pixels).permute(2, 0, 1)
    return functional.resize(planes, size, InterpolationMode.BICUBIC).permute(1, 2, 0)


needs_avx2 = pytest.mark.skipif(
    "AVX" not in torch.backends.cpu.get_cpu_capability(), reason="torchvision goes through floats"
)
