"""Seeded pictures with detail at every scale."""

import numpy as np
from PIL import Image

from detc.runtime.model.metadata import InputFormat

HEIGHT, WIDTH = 75, 100


def picture(seed, height=HEIGHT, width=WIDTH, channels=3):
    rng = np.random.default_rng(seed)

    def octave(cells):
        coarse = Image.fromarray(rng.normal(0, 32, (cells, cells)).astype(np.float32))
        return np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))

    planes = [128 + sum(map(octave, (3, 7, 17, 41))) for _ in range(channels)]
    return np.stack(planes, axis=2).clip(0, 255).astype(np.uint8)


def form_of(name, height, width, batch=1, **settings):
    plain = {"channels": 3, "any_size": False, "dtype": "uint8", "white": 255, "color": "rgb"}
    sides = {"batch": batch, "height": height, "width": width, "layout": "nhwc"}
    return InputFormat(**plain, **sides, format=name, **settings)


RGB = form_of("pixels", HEIGHT, WIDTH)
