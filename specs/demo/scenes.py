"""Generated scenes of bolts, nuts and washers on a bench, with their exact masks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

HEIGHT, WIDTH = 300, 400
BOLT, NUT, WASHER = 1, 2, 3
METALS = np.array([[200, 204, 210], [205, 170, 90], [190, 120, 85], [140, 150, 165]])

Field = NDArray[np.float32]


@dataclass(frozen=True)
class Scene:
    pixels: NDArray[np.uint8]
    labels: list[int]
    masks: list[NDArray[np.bool_]]
    metals: list[int]


def generate(seed: int, parts: int) -> Scene:
    """A scene with up to `parts` parts: those that would hide another are left out."""
    rng = np.random.default_rng(seed)
    pixels = _bench(rng)
    labels: list[int] = []
    metals: list[int] = []
    masks: list[NDArray[np.bool_]] = []
    for _ in range(parts):
        label = int(rng.integers(BOLT, WASHER + 1))
        depth = _part(rng, label, radius=rng.uniform(15, 44 if parts < 12 else 26))
        mask = depth > 0
        if any((mask & other).sum() > 0.1 * other.sum() for other in masks):
            continue
        metals.append(int(rng.integers(len(METALS))))
        _paint(rng, pixels, depth, METALS[metals[-1]])
        labels.append(label)
        masks = [*(other & ~mask for other in masks), mask]
    pixels += 3 * rng.standard_normal(pixels.shape, dtype=np.float32)
    return Scene(pixels.clip(0, 255).astype(np.uint8), labels, masks, metals)


def _bench(rng: np.random.Generator) -> Field:
    blotches = rng.uniform(25, 100, 3) + rng.normal(0, 9, (6, 8, 1)) + rng.normal(0, 3, (6, 8, 3))
    coarse = Image.fromarray(blotches.clip(0, 255).astype(np.uint8))
    return np.array(coarse.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC), dtype=np.float32)


def _part(rng: np.random.Generator, label: int, radius: float) -> Field:
    """How many pixels deep each pixel lies inside a randomly placed part; negative outside."""
    y = np.arange(HEIGHT, dtype=np.float32)[:, None] - rng.uniform(15, HEIGHT - 15)
    x = np.arange(WIDTH, dtype=np.float32) - rng.uniform(15, WIDTH - 15)
    turn = rng.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    u, v = (x * cos + y * sin) / radius, (y * cos - x * sin) / radius
    if label == BOLT:
        shaft = np.minimum(1.4 - abs(u), 0.25 + 0.04 * np.sin(24 * u) - abs(v))
        depth = np.maximum(shaft, np.minimum(0.25 - abs(u + 1.2), 0.55 - abs(v)))
    elif label == NUT:
        hexagon = 0.87 - np.maximum(abs(v), 0.87 * abs(u) + 0.5 * abs(v))
        depth = np.minimum(hexagon, np.hypot(u, v) - 0.42)
    else:
        depth = 0.23 - abs(np.hypot(u, v) - 0.77)
    return np.asarray(depth * radius, dtype=np.float32)


def _paint(rng: np.random.Generator, pixels: Field, depth: Field, colour: Field) -> None:
    shadow = np.roll((depth / 6 + 0.6).clip(0, 1), (3, 3), axis=(0, 1))
    pixels *= 1 - 0.45 * shadow[..., None]
    inside = depth > -0.5
    bevel = 0.7 + 0.1 * depth[inside, None].clip(0, 3)
    metal = colour * rng.uniform(0.85, 1.15) * bevel
    pixels[inside] += (depth[inside, None] + 0.5).clip(0, 1) * (metal - pixels[inside])
