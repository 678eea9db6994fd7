"""What a model's own library must show of itself, for `verify` to hold a compiled model to it."""

from detc.compiler.reference.candidates import NO_SLACK, Candidates, Slack
from detc.compiler.reference.interface import Reference, Trace
from detc.compiler.reference.rows import Array, Placement, Rows

__all__ = [
    "NO_SLACK",
    "Array",
    "Candidates",
    "Placement",
    "Reference",
    "Rows",
    "Slack",
    "Trace",
]
