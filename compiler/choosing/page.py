"""The standings as one HTML page, with its two plots."""

import itertools
import math
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2

from detc.compiler.choosing.curves import standard_error
from detc.compiler.choosing.measuring import Measured
from detc.compiler.choosing.standings import HEADINGS, Standings

_WIDTH, _HEIGHT = 420, 300
_MOST_POINTS, _TICKS = 400, 5
# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#999999")


@dataclass(frozen=True)
class Axes:
    """Both start at 0."""

    right: float
    top: float

    def place(self, x: float, y: float) -> tuple[float, float]:
        return round(x / self.right * _WIDTH, 1), round((1 - y / self.top) * _HEIGHT, 1)

    @property
    def ticks(self) -> list[dict[str, Any]]:
        shares = [step / _TICKS for step in range(_TICKS + 1)]
        return [
            {
                "x": round(share * _WIDTH),
                "y": round((1 - share) * _HEIGHT),
                "across": f"{share * self.right:g}",
                "up": f"{share * self.top:g}",
            }
            for share in shares
        ]


def render(standings: Standings) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    models, shares = standings.models, Axes(1, 1)
    slowest = max(each.milliseconds or 0 for each in models)
    costs = Axes(_round_end(slowest), _round_end(max(each.ap + _error(each) for each in models)))
    drawn = [
        {"colour": colour, "row": row, **_curve(model, shares), **_cost(model, costs)}
        for model, row, colour in zip(models, standings.rows, itertools.cycle(_COLOURS))
    ]
    page = environment.from_string(source).render(
        standings=standings,
        headings=HEADINGS,
        models=drawn,
        shares=shares,
        costs=costs,
        width=_WIDTH,
        height=_HEIGHT,
    )
    # A file's name may hold bytes that are no text.
    return page.encode("utf-8", "backslashreplace").decode()


def _curve(model: Measured, axes: Axes) -> dict[str, Any]:
    shown = [*model.curve[:: len(model.curve) // _MOST_POINTS + 1], *model.curve[-1:]]
    places = (axes.place(point.recall, point.precision) for point in shown)
    best = model.best and axes.place(model.best.recall, model.best.precision)
    return {"curve": " ".join(f"{x},{y}" for x, y in places), "best": best}


def _cost(model: Measured, axes: Axes) -> dict[str, Any]:
    if (time := model.milliseconds) is None:
        return {"cost": None}
    ends = (max(0, model.ap - _error(model)), model.ap + _error(model))
    return {"cost": axes.place(time, model.ap), "bar": [axes.place(time, ap)[1] for ap in ends]}


def _error(model: Measured) -> float:
    return standard_error(model.jackknifed)


def _round_end(largest: float) -> float:
    """Past it, and with round ticks."""
    unit = 10.0 ** math.floor(math.log10(largest or 1))
    return next(
        step * unit for step in (1, 1.5, 2.5, 5, 7.5, 10, 15) if step * unit > 1.05 * largest
    )
