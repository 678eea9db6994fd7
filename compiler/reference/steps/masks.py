"""A reference's masks from prototypes, with torch's own resizing. A mask here is its logits."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from detc.compiler.reference import Array
from detc.compiler.reference.steps.placing import Layout, Size
from detc.compiler.reference.steps.selection import ScoredRows
from detc.runtime.model.contract import BOX_MASK_CELLS


@dataclass(frozen=True)
class PrototypeMasks:
    scored: ScoredRows
    coefficients: Tensor | None
    """None where each row has a plane of its own, which does not end at its box."""
    prototypes: Tensor
    chosen: Tensor
    layout: Layout
    source: Size

    @cached_property
    def found(self) -> Array:
        return self._logits(self.chosen)

    def levels(self, boxes: Array) -> Array:
        return np.zeros(len(boxes), int)

    def replay(self, box: Array, label: int) -> Array:
        return self._logits(self.scored.nearest(box))

    def over_box(self, mask: Array, box: Array) -> Array:
        logits = self._over_the_source(mask)
        low, high = torch.tensor(box).double().split(2)
        shares = (torch.arange(BOX_MASK_CELLS) + 0.5) / BOX_MASK_CELLS
        cells = torch.stack(torch.meshgrid(shares, shares, indexing="xy"), dim=-1)
        grid = (low + (high - low) * cells) / torch.tensor(logits.shape[:1:-1]) * 2 - 1
        sampled = grid_sample(
            logits, grid[None].float(), padding_mode="border", align_corners=False
        )
        return sampled[0, 0].sigmoid().numpy()

    def paste(self, mask: Array, box: Array) -> Array:
        chances = self._over_the_source(mask)[0, 0].sigmoid().numpy()
        rows, columns = np.ogrid[: chances.shape[0], : chances.shape[1]]
        inside = (columns >= box[0]) & (columns < box[2]) & (rows >= box[1]) & (rows < box[3])
        return chances if self.coefficients is None else np.where(inside, chances, 0)

    def _logits(self, rows: Tensor) -> Array:
        if self.coefficients is None:
            return np.asarray(self.prototypes[rows])
        return np.asarray(torch.tensordot(self.coefficients[rows], self.prototypes, dims=1))

    def _over_the_source(self, mask: Array) -> Tensor:
        """[1,1,H,W]. The padding can be cut off only once it is whole cells."""
        layout, stride = self.layout, self.layout.canvas[0] // len(mask)
        unit = math.gcd(stride, *layout.offset, *layout.resized)
        finer = interpolate(
            torch.tensor(mask)[None, None], scale_factor=stride // unit, mode="bilinear"
        )
        top, left, height, width = (side // unit for side in (*layout.offset, *layout.resized))
        enlarged: Tensor = interpolate(
            finer[..., top : top + height, left : left + width], self.source, mode="bilinear"
        )
        return enlarged
