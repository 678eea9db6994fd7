"""Detections as plain data, with a dictionary for each. `run --json` prints these."""

from typing import Any

import numpy as np

from detc.runtime.results.detections import Detections
from detc.runtime.results.stages import StageResults

Row = dict[str, Any]

_OF_ONE = {"rotated_boxes": "rotated_box", "labels": "label", "names": "name", "scores": "score"}


def as_rows(found: Detections) -> list[Row]:
    columns: dict[str, Any] = {
        "labels": found.labels,
        "names": found.names,
        "scores": found.scores,
        "box": found.boxes,
    }
    for record, array in found._parts().items():
        if record.stage is None and record.coordinates != "mask":
            columns[record.field] = array
    if found.stages:
        columns["stages"] = _by_row({name: _of_a_stage(x) for name, x in found.stages.items()})
    return _by_row({_OF_ONE.get(name, name): column for name, column in columns.items()})


def _of_a_stage(results: StageResults) -> list[Row | None]:
    """None where it did not run."""
    rows = _by_row({_OF_ONE.get(name, name): x for name, x in results.as_columns().items()})
    return [row if row.pop("ran") else None for row in rows]


def _by_row(columns: dict[str, Any]) -> list[Row]:
    lists = (x.tolist() if isinstance(x, np.ndarray) else x for x in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
