"""What the report's page shows, gathered in constant memory."""

from __future__ import annotations

import bisect
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the commands import a report, and have no time for NumPy
    from detc.runtime.pictures.loading import Pixels
    from detc.runtime.results.detections import Detections

PICTURES, CROPS = 4, 6
# Differences are counted by half decades, from here up.
SMALLEST, LARGEST = 1e-8, 1e3


@dataclass(frozen=True)
class Exhibit:
    name: str
    badness: tuple[int, float]
    """How many problems it has, and its largest difference as a share of the tolerance."""
    pixels: Pixels
    theirs: Detections
    ours: Detections
    problems: list[str]


@dataclass(frozen=True)
class CropExhibit:
    name: str
    badness: float
    """Its largest difference, as a share of the tolerance."""
    pixels: Pixels
    """As the reference cut it."""
    differences: str


@dataclass
class Exhibits:
    worst: list[Exhibit] = field(default_factory=list)
    crops: list[CropExhibit] = field(default_factory=list)
    histograms: dict[str, Counter[int]] = field(default_factory=dict)

    def offer(self, exhibit: Exhibit) -> None:
        bisect.insort(self.worst, exhibit, key=lambda item: [-part for part in item.badness])
        del self.worst[PICTURES:]

    def tally(self, samples: list[tuple[str, float]]) -> None:
        for name, value in samples:
            self.histograms.setdefault(name, Counter())[math.floor(position(value))] += 1


def position(difference: float) -> float:
    return 2 * math.log10(min(max(difference, SMALLEST), LARGEST))
