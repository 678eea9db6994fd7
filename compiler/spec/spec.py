"""Validated settings, together with where each was written."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from detc.compiler.errors import SpecError
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.vocabulary import OFF, parent
from detc.grammar.diagnostics import Diagnostic
from detc.grammar.source import Span


@dataclass(frozen=True)
class Spec:
    settings: Settings
    spans: Mapping[str, Span]
    """By dotted key, for blocks and steps too. The key "" is the start of the file."""

    def __getitem__(self, key: str) -> Any:
        return reduce(getattr, key.split("."), self.settings)

    def uses(self, step: str) -> bool:
        """Whether the step was written, other than to turn it off."""
        return step in self.spans and not self.is_off(step)

    def is_off(self, step: str) -> bool:
        return bool(getattr(self[step], OFF, False))

    def span(self, key: str) -> Span:
        """Where a key was written, or else the nearest thing around it that was."""
        return self.spans[key] if key in self.spans else self.span(parent(key))

    def path(self, key: str, written: str | None = None) -> Path:
        return locate(written or self[key], self.span(key))

    def problem(self, key: str, message: str, hint: str = "") -> Diagnostic:
        return Diagnostic(message, self.span(key), hint)

    def warning(self, key: str, message: str, hint: str = "") -> Diagnostic:
        return Diagnostic(message, self.span(key), hint, "warning")

    def error(self, key: str, message: str, hint: str = "") -> SpecError:
        return SpecError(self.problem(key, message, hint))


def locate(written: str, span: Span) -> Path:
    """A path as written, on any system, taken from the folder of the text that wrote it."""
    path = Path(written.replace("\\", "/"))
    if path.parts[:1] == ("~",):
        return path.expanduser()
    return span.source.folder / path
