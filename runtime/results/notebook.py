"""Detections as a notebook shows them."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from detc.runtime.model.contract import advice

_MOST_ROWS = 50


def as_html(
    names: Sequence[str], scores: NDArray[Any], boxes: NDArray[Any], limits_hit: int
) -> str:
    caption = f"{len(names)} detection{'' if len(names) == 1 else 's'}"
    if len(names) > _MOST_ROWS:
        caption += f", of which these are the best {_MOST_ROWS}"
    if limits_hit:
        caption += f". A static bound was hit: {advice(limits_hit)}"
    rows = [_row("th", ["class", "score", "x1", "y1", "x2", "y2"])]
    for name, score, box in zip(names[:_MOST_ROWS], scores, boxes, strict=False):
        rows.append(_row("td", [name, f"{score:.3f}", *(f"{side:.1f}" for side in box)]))
    # The classes keep MathJax from reading a name with dollars as a formula.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<caption>{html.escape(caption)}</caption>{''.join(rows)}</table>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"
