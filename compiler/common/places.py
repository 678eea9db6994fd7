"""Where things stand in a spec, by dotted keys such as `postprocess.nms.iou`."""

from collections.abc import Mapping
from dataclasses import dataclass

from detc.compiler.common.errors import SpecError
from detc.grammar.diagnostics import Diagnostic
from detc.grammar.source import Span


@dataclass(frozen=True)
class Place:
    key: str
    span: Span
    """Where the key was written, or else the nearest thing around it that was."""
    written: bool

    def problem(self, message: str, hint: str = "") -> Diagnostic:
        return Diagnostic(message, self.span, hint)

    def warning(self, message: str, hint: str = "") -> Diagnostic:
        return Diagnostic(message, self.span, hint, "warning")

    def error(self, message: str, hint: str = "") -> SpecError:
        return SpecError(self.problem(message, hint))


@dataclass(frozen=True)
class Places:
    spans: Mapping[str, Span]
    """For blocks and steps too. The key "" is the start of the file."""

    def __call__(self, key: str) -> Place:
        nearest = key
        while nearest not in self.spans:
            nearest = nearest.rpartition(".")[0]
        return Place(key, self.spans[nearest], written=nearest == key)
