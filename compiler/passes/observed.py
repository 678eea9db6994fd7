"""What calibration learns about a tensor. Axis 1 is its channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Observed:
    lows: Floats
    """[pictures,C]: each channel's least value on each picture."""
    highs: Floats
    means: Floats
    """[C]."""
    covariance: Floats | None
    """[C,C], for the input of a product that has not too many channels."""

    @property
    def range(self) -> tuple[float, float]:
        """The mean of each picture's extremes, so that one odd picture cannot stretch it."""
        return float(self.lows.min(axis=1).mean()), float(self.highs.max(axis=1).mean())

    @property
    def reach(self) -> Floats:
        """[C]: each channel's largest magnitude."""
        return np.asarray(np.maximum(self.highs, -self.lows).max(axis=0))

    def in_groups(self, size: int) -> "Observed":
        """As if each group of its pictures had been one."""
        starts = np.arange(0, len(self.lows), size)
        lows, highs = (
            np.minimum.reduceat(self.lows, starts),
            np.maximum.reduceat(self.highs, starts),
        )
        return Observed(lows, highs, self.means, self.covariance)

    def scaled(self, gains: Floats) -> "Observed":
        covariance = None if self.covariance is None else self.covariance * gains * gains[:, None]
        return Observed(self.lows * gains, self.highs * gains, self.means * gains, covariance)
