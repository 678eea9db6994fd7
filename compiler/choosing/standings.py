"""What the measurements say, as text and as JSON."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from detc.compiler.choosing.curves import standard_error
from detc.compiler.choosing.measuring import Measured
from detc.compiler.common.words import count, table
from detc.runtime.errors import on_one_line
from detc.runtime.model.contract import advice

HEADINGS = ("model", "AP", "best F1", "at threshold", "precision", "recall", "ms", "MB", "on")

_FEWEST_PICTURES = 10
"""With fewer, the error itself is too uncertain."""
_STANDARD_ERRORS = 2.2
"""Student's t for 95%, with about as few groups of pictures as there may be."""
_WHOLE_CURVE = 0.01
"""A threshold up to this leaves AP as COCO measures it."""


@dataclass(frozen=True)
class Gap:
    """Between two models' AP, on the same pictures."""

    better: str
    worse: str
    points: float
    margin: float
    """What chance could explain."""

    @property
    def is_clear(self) -> bool:
        return self.points > self.margin


@dataclass(frozen=True)
class Standings:
    models: list[Measured]

    @property
    def pictures(self) -> int:
        return min(each.pictures for each in self.models)

    @property
    def gaps(self) -> list[Gap]:
        ranked = sorted(self.models, key=lambda each: -each.ap)
        return list(itertools.starmap(_gap, itertools.combinations(ranked, 2)))

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(map(_row, self.models))

    @property
    def method(self) -> str:
        return (
            f"AP is COCO's box AP on {count(self.pictures, 'picture')}. F1 counts all classes "
            "together, at an IoU of 0.5. Times are for one picture, on this machine."
        )

    @property
    def notes(self) -> list[str]:
        notes = [self._about(gap) for gap in self.gaps]
        for model in self.models:
            notes += (f"{model.name}: {note}" for note in _caveats(model))
        return list(map(on_one_line, notes))

    def __str__(self) -> str:
        return "\n".join([*table([HEADINGS, *self.rows]), "", self.method, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """Users' programs read these keys."""
        return {
            "pictures": self.pictures,
            "models": list(map(_record, self.models)),
            "gaps": [asdict(gap) | {"is_clear": gap.is_clear} for gap in self.gaps],
            "notes": self.notes,
        }

    def _about(self, gap: Gap) -> str:
        if gap.is_clear:
            lead = f"{gap.points:.1f} points of AP, give or take {gap.margin:.1f}"
            return f"{gap.better} is better than {gap.worse}, by {lead}"
        if not gap.points and not gap.margin:
            return f"{gap.better} and {gap.worse} have the same AP on these pictures"
        doubt = f"the pictures are too few to tell {gap.better} from {gap.worse}"
        chance = f", and chance could explain {gap.margin:.1f}" if gap.margin < math.inf else ""
        return f"{doubt}: they differ by {gap.points:.1f} points of AP{chance}"


def _gap(better: Measured, worse: Measured) -> Gap:
    margin = math.inf
    if better.pictures == worse.pictures >= _FEWEST_PICTURES:
        margin = _STANDARD_ERRORS * standard_error(better.jackknifed - worse.jackknifed)
    return Gap(better.name, worse.name, better.ap - worse.ap, margin)


def _is_cut(model: Measured) -> bool:
    return model.lowest_score > _WHOLE_CURVE


def _caveats(model: Measured) -> Iterator[str]:
    if _is_cut(model):
        is_at_the_end = model.best is not None and model.best is model.curve[-1]
        also = ", and may hide a better F1" if is_at_the_end else ""
        yield (
            f"its own threshold of {model.lowest_score:g} cuts its curve. That lowers its AP"
            f"{also}: for the whole curve, compile it with `threshold(0.001)`"
        )
    if model.limits_hit:
        yield f"a static bound was hit: {advice(model.limits_hit)}"
    yield from model.notes


def _row(model: Measured) -> tuple[str, ...]:
    at_its_best = ["-"] * 4
    if best := model.best:
        at_its_best = [
            f"{best.f1:.3f}",
            f"{best.threshold:g}",
            f"{best.precision:.3f}",
            f"{best.recall:.3f}",
        ]
    time = "-" if model.milliseconds is None else f"{model.milliseconds:.1f}"
    costs = (time, f"{model.megabytes:.1f}", model.backend)
    return (on_one_line(model.name), f"{model.ap:.1f}", *at_its_best, *costs)


def _record(model: Measured) -> dict[str, Any]:
    return {
        "model": model.name,
        "backend": model.backend,
        "ap": model.ap,
        "best": model.best and asdict(model.best) | {"f1": model.best.f1},
        "own_threshold": model.lowest_score,
        "is_cut": _is_cut(model),
        "milliseconds": model.milliseconds,
        "megabytes": model.megabytes,
        "limits_hit": model.limits_hit,
    }
