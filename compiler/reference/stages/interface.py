"""What the verifier knows of a stage's reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from detc.compiler.reference.rows import Array
from detc.compiler.reference.stages.readings import Reading
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.detections import Detections


@dataclass(frozen=True)
class Answer:
    crop: Pixels
    readings: list[Reading]


class StageReference(Protocol):
    @property
    def is_a_slice(self) -> bool: ...

    def eligible(self, found: Detections) -> Array:
        """For each detection, whether the stage would run on it if it had no `limit`."""

    def chosen(self, found: Detections) -> Array:
        """For each detection, whether the stage runs on it."""

    def answers(self, frame: Pixels, found: Detections, row: int) -> Iterator[Answer]:
        """For bytes in RGB. After the first come those for crops that differ only by rounding."""
