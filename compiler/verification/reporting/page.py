"""A report as one HTML page."""

import base64
import io
import math
from collections import Counter
from importlib.resources import files
from typing import Any

import jinja2
from PIL import Image

from detc.compiler.verification.measures.tolerances import Distances, unit
from detc.compiler.verification.reporting.exhibits import Exhibits, position
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.detections import Detections
from detc.runtime.results.drawing import draw, visible

_PLOT_WIDTH, _PLOT_HEIGHT = 400, 110
_LONGEST_SIDE = 900


def render(exhibits: Exhibits, worst: Distances, tolerances: Distances, **text: object) -> str:
    """`text` goes to the template as it is."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    plots = [
        _plot(name, counts, getattr(worst, name), getattr(tolerances, name))
        for name, counts in exhibits.histograms.items()
    ]
    page = environment.from_string(source).render(
        text,
        plots=plots,
        exhibits=exhibits.worst,
        drawn=_drawn,
        crops=exhibits.crops,
        shown=_shown,
    )
    # A file's name may hold bytes that are no text.
    return page.encode("utf-8", "backslashreplace").decode()


def _plot(name: str, counts: Counter[int], worst: float, tolerance: float) -> dict[str, Any]:
    limit = position(tolerance)
    first = 2 * math.floor(min(*counts, limit - 4) / 2)
    last = 2 * math.ceil((max(*counts, limit) + 1.5) / 2)
    step, tallest = _PLOT_WIDTH / (last - first), max(counts.values())
    bars = [
        {
            "x": round((at - first) * step + 1, 1),
            "width": round(step - 2, 1),
            "height": max(2, round(_PLOT_HEIGHT * number / tallest)),
            "count": number,
            "over": at >= limit,
        }
        for at, number in sorted(counts.items())
    ]
    ticks = [(round((at - first) * step, 1), f"1e{at // 2}") for at in range(first, last + 1, 2)]
    return {
        "name": name,
        "worst": f"{worst:.2g}{unit(name)}",
        "tolerance": f"{tolerance:g}{unit(name)}",
        "limit": round((limit - first) * step, 1),
        "bars": bars,
        "ticks": ticks,
    }


def _drawn(pixels: Pixels, found: Detections) -> str:
    return _as_an_address(draw(pixels, found))


def _shown(pixels: Pixels) -> str:
    return _as_an_address(Image.fromarray(visible(pixels)))


def _as_an_address(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(encoded, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
