"""Writes out what a spec may say in short, so that nothing after the reader meets it."""

from detc.compiler.spec.entries import Entries, Entry
from detc.compiler.spec.formulas import formula
from detc.compiler.spec.schema import Head
from detc.grammar.diagnostics import Diagnostic

_STRIDES = "head.boxes.strides"
_CENTER, _SIZE = "(cell + xy) * stride", "exp(wh) * stride"


def with_a_grid(entries: Entries, head: Head, found: list[Diagnostic]) -> Entries:
    """`boxes(strides)` becomes YOLOX's `grid` and formulas. `head` has the sound values."""
    if not head.boxes.strides:
        return entries
    span = entries[_STRIDES].span
    if "head.grid" in entries:
        hint = f"write `center = {_CENTER}, size = {_SIZE}` in its place"
        found.append(Diagnostic("this does not go with `grid`", span, hint))
        return entries
    if (head.boxes.format, head.boxes.units) != ("cxcywh", "pixels"):
        hint = "write `format = cxcywh`, and no `units`"
        found.append(Diagnostic("`strides` decode a centre and a size", span, hint))
    if head.boxes.center or head.boxes.size or head.boxes.top_left or head.boxes.bottom_right:
        return entries  # they exclude each other, which has an error of its own
    written_out = {
        "head.grid": None,
        "head.grid.strides": head.boxes.strides,
        "head.grid.round": "down",
        "head.boxes.center": formula(_CENTER),
        "head.boxes.size": formula(_SIZE),
    }
    replaced = (_STRIDES, "head.boxes.format", "head.boxes.units")
    kept = {key: entry for key, entry in entries.items() if key not in replaced}
    return kept | {key: Entry(value, span) for key, value in written_out.items()}
