"""Trains the demo's second network on crops of generated scenes.

usage: python -m detc.specs.demo.train_metal FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torchvision.ops import masks_to_boxes

from detc.specs.demo import metal, scenes

_SCENES, _HELD_BACK, _STEPS, _BATCH = 400, 40, 2000, 64
_FIRST_SEED = 1_000_000
_BOX_NOISE = 1.5


def examples(seeds: range) -> tuple[Tensor, Tensor]:
    """The boxes are a little off, as a detector's are."""
    random, crops, labels = np.random.default_rng(seeds.start), [], []
    for seed in seeds:
        scene = scenes.generate(_FIRST_SEED + seed, 10)
        for mask, label in zip(scene.masks, scene.metals, strict=True):
            box = masks_to_boxes(torch.tensor(mask)[None])[0].numpy()
            crops.append(metal.crop(scene.pixels, box + random.normal(0, _BOX_NOISE, 4)))
            labels.append(label)
    return torch.stack(crops), torch.tensor(labels)


def main(folder: Path) -> None:
    torch.manual_seed(0)
    network, (crops, labels) = metal.build(), examples(range(_SCENES))
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=_STEPS)
    for _ in range(_STEPS):
        rows = torch.randint(len(crops), (_BATCH,))
        optimizer.zero_grad()
        torch.autograd.backward(
            torch.nn.functional.cross_entropy(network(crops[rows]), labels[rows])
        )
        optimizer.step()
        schedule.step()
    crops, labels = examples(range(_SCENES, _SCENES + _HELD_BACK))
    right = int((network(crops).argmax(1) == labels).sum())
    sys.stdout.write(f"{right} of {len(labels)} parts in other scenes get their metal\n")
    save_file(network.state_dict(), folder / "metal.safetensors")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
