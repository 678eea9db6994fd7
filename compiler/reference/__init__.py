"""What `verify` holds a compiled model to. It is built from the spec and the user's model alone.

The modules here need no torch. Each kind of model has its reference in a folder or a module below.
"""

from detc.compiler.reference.candidates import NO_SLACK, Candidates, Slack
from detc.compiler.reference.interface import Reference, Trace
from detc.compiler.reference.rows import Array, Placement, Rows
from detc.compiler.reference.rules import Rules

__all__ = [
    "NO_SLACK",
    "Array",
    "Candidates",
    "Placement",
    "Reference",
    "Rows",
    "Rules",
    "Slack",
    "Trace",
]
