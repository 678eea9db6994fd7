"""Trains the demo model from scratch: `python -m detc.specs.demo.train FOLDER`.

Writes `weights.safetensors` and `pictures/` there. Every scene and weight is seeded.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn
from torchvision.ops import masks_to_boxes

from detc.specs.demo import scenes
from detc.specs.demo.model import build

STEPS, BATCH = 1600, 4
# Parts in each shipped picture. Their seeds lie beyond those of the training scenes.
PICTURES = {"one": 1, "few": 5, "several": 10, "crowd": 30}


def example(seed: int) -> tuple[Tensor, dict[str, Tensor]]:
    scene = scenes.generate(seed, parts=1 + seed % 14)
    masks = torch.from_numpy(np.stack(scene.masks)).to(torch.uint8)
    target = {"boxes": masks_to_boxes(masks), "labels": torch.tensor(scene.labels), "masks": masks}
    return torch.from_numpy(scene.pixels).permute(2, 0, 1) / 255, target


def train() -> nn.Module:
    torch.manual_seed(0)
    model = build().train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, STEPS, pct_start=0.1)
    for step in range(STEPS):
        images, targets = zip(*(example(step * BATCH + i) for i in range(BATCH)), strict=True)
        loss = torch.stack(list(model(images, targets).values())).sum()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step} of {STEPS}: loss {loss.item():.3f}", flush=True)
    return model


def main(folder: Path) -> None:
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    for name, parts in PICTURES.items():
        scene = scenes.generate(STEPS * BATCH + parts, parts)
        Image.fromarray(scene.pixels).save(folder / "pictures" / f"{name}.jpg", quality=92)
    save_file(train().state_dict(), folder / "weights.safetensors")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
