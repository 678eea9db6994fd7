"""What a second network has made of each of one picture's detections."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detc.runtime.model.carried import Stage


@dataclass(frozen=True, eq=False)
class StageResults:
    """Row i is of detection i, with zeros where the stage did not run. What it lacks is None."""

    _stage: Stage = field(repr=False)
    ran: NDArray[np.bool_]
    vector: NDArray[np.float32] | None = None
    labels: NDArray[np.int32] | None = None
    scores: NDArray[np.float32] | None = None
    values: NDArray[np.float32] | None = None
    keypoints: NDArray[np.float32] | None = None
    """[N,P,3] as x, y and 1, or as x, y and a depth, in the picture's pixels."""
    keypoint_scores: NDArray[np.float32] | None = None
    symbols: NDArray[np.int32] | None = None
    """[N,T]: the text, as places in the alphabet, and then -1."""

    @property
    def names(self) -> list[str] | None:
        """Of the labels. Where it did not run, the name is empty."""
        if self.labels is None:
            return None
        known = self._stage.class_names
        return [known[n] if ran else "" for n, ran in zip(self.labels, self.ran, strict=True)]

    @property
    def text(self) -> list[str] | None:
        if self.symbols is None:
            return None
        lines = (
            line[line >= 0] if ran else () for line, ran in zip(self.symbols, self.ran, strict=True)
        )
        return ["".join(self._stage.alphabet[symbol] for symbol in line) for line in lines]

    def as_columns(self) -> dict[str, Any]:
        """Each thing that it gives, under the name of its attribute."""
        arrays = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        columns: dict[str, Any] = arrays | {"names": self.names, "text": self.text, "symbols": None}
        return {name: column for name, column in columns.items() if column is not None}
