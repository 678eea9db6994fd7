"""A detector as frozen, typed steps: what frontends give, and all that lowering reads."""

from detc.compiler.program.geometry import Geometry, Size
from detc.compiler.program.program import Export, Program
from detc.compiler.program.step import Data, Step

__all__ = ["Data", "Export", "Geometry", "Program", "Size", "Step"]
