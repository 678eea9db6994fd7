"""Some of the rows of one run, with their columns told apart."""

from dataclasses import dataclass

import numpy as np
import torch

from detc.compiler.common.formulas import Formula
from detc.compiler.program import Size
from detc.compiler.program.described import Activation
from detc.compiler.reference import Array
from detc.compiler.reference.described.formulas import value_of
from detc.compiler.reference.described.grid import are_peaks
from detc.compiler.search.records.coding import Known
from detc.compiler.search.records.lattice import Lattice, Places
from detc.compiler.search.records.reading import Arrays, FunctionReading, Reading


@dataclass(frozen=True)
class Sighting:
    numbers: Array
    """[N,4] for the box, after any bins."""
    classes: Array
    """[N,C], after any function."""
    objectness: Array
    """[N,1]. It is 1 for a head that has none."""
    labels: Array
    """The best class, where the network has not chosen one."""
    angles: Array
    """[N,1], or [N,0] for upright boxes."""
    points: Array
    """[N,2]: the mean of the keypoints' numbers."""
    canvas: Array
    """[N,2], width first."""
    places: Places

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Array) -> "Sighting":
        return Sighting(*(part[rows] for part in vars(self).values()))

    @classmethod
    def joined(cls, sightings: list["Sighting"]) -> "Sighting":
        arrays = (name for name in vars(sightings[0]) if name != "places")
        parts = {name: np.concatenate([vars(each)[name] for each in sightings]) for name in arrays}
        return cls(**parts, places=Places.joined([each.places for each in sightings]))

    @property
    def best(self) -> Array:
        return np.asarray(self.classes.max(1) * self.objectness[:, 0])

    def scores(self, score: Formula | None) -> Array:
        """[N,C]."""
        if score is None:
            return np.asarray(self.classes * self.objectness)
        known = {"class": self.classes, "objectness": self.objectness}
        value = value_of(score, {name: torch.from_numpy(x) for name, x in known.items()})
        return np.asarray(value.nan_to_num().expand(self.classes.shape).numpy())

    def around(self, lattice: Lattice | None) -> Known:
        """What a formula knows beside the columns. An anchor that is not known yet is 1."""
        places, known = self.places, {"canvas": self.canvas, "anchor": np.ones_like(self.canvas)}
        if lattice and lattice.anchors:
            known["anchor"] = np.array(lattice.anchors, np.float32)[places.slot]
        if lattice and lattice.offsets:
            known["offset"] = np.array(lattice.offsets, np.float32)[places.slot]
        return known | {"cell": places.cell, "stride": places.stride}


def sight(
    reading: Reading | FunctionReading,
    arrays: Arrays,
    canvas: Size,
    floor: float = -np.inf,
    most: int | None = None,
) -> Sighting:
    """Of the rows that score above the `floor`, the best `most`, in their own order."""
    if isinstance(reading, FunctionReading):
        predicted = reading.read({name: torch.from_numpy(x) for name, x in arrays.items()})
        columns = {"boxes": predicted.boxes.numpy(), "scores": predicted.scores.numpy()}
        reading = Reading(())
    else:
        columns = reading.columns(arrays)
    scoring, count = reading.scoring, len(columns["scores"])
    real = {"none": slice(None), "first": slice(1, None), "last": slice(-1)}[scoring.background]
    classes = _activated(columns["scores"], scoring.function)[:, real]
    objectness = _activated(columns.get("objectness", np.ones((count, 1))), scoring.of_objectness)
    places = reading.lattice.places(canvas) if reading.lattice else _nowhere(count)
    if len(places.slot) != count:
        raise OtherRows
    if scoring.peaks:
        where = {
            "cell": torch.from_numpy(places.cell),
            "plane": torch.from_numpy(places.slot[:, None]),
        }
        classes = classes * are_peaks(torch.from_numpy(classes), where, scoring.peaks).numpy()
    best = np.nan_to_num(torch.from_numpy(classes).amax(1).numpy() * objectness[:, 0])
    rows = np.flatnonzero(best > floor)
    rows = np.sort(rows[np.argsort(-best[rows], kind="stable")[:most]])
    kept = {step: np.nan_to_num(x[rows].astype(np.float32)) for step, x in columns.items()}
    classes = np.nan_to_num(classes[rows])
    return Sighting(
        _box_numbers(kept, reading.bins),
        classes,
        objectness[rows],
        kept["labels"][:, 0].astype(int) if "labels" in kept else classes.argmax(1),
        kept.get("angle", np.zeros((len(rows), 0), np.float32)),
        _mean_point(kept, reading),
        np.tile(np.array(canvas[::-1], np.float32), (len(rows), 1)),
        places[rows],
    )


class OtherRows(Exception):
    """At this canvas, the network's rows are not those of the lattice."""


def _nowhere(count: int) -> Places:
    zeros = np.zeros((count, 2), np.float32)
    return Places(zeros, zeros[:, :1], np.zeros(count, int))


def _activated(numbers: Array, function: Activation) -> Array:
    tensor = torch.from_numpy(np.asarray(numbers, np.float32))
    if function != "none":
        tensor = tensor.sigmoid() if function == "sigmoid" else tensor.softmax(1)
    return np.asarray(tensor.numpy())


def _box_numbers(columns: dict[str, Array], bins: int | None) -> Array:
    if "sides" in columns:
        sides = np.broadcast_to(columns["sides"], (len(columns["sides"]), 2))
        return np.hstack([columns.get("boxes", np.zeros_like(sides)), sides])
    if not bins:
        return columns["boxes"]
    chances = _activated(columns["boxes"].reshape(-1, bins), "softmax")
    return np.reshape(chances @ np.arange(bins, dtype=np.float32), (-1, 4))


def _mean_point(columns: dict[str, Array], reading: Reading) -> Array:
    if not (span := reading.span("keypoints")):
        return np.zeros((len(columns["scores"]), 2), np.float32)
    points = columns["keypoints"].reshape(-1, span.count // span.each, span.each)
    return np.asarray(points[..., :2].mean(1))
