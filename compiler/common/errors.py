"""Errors that carry diagnostics."""

from detc.grammar.diagnostics import Diagnostic
from detc.runtime.errors import DetcError


class DiagnosticError(DetcError):
    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class SpecError(DiagnosticError):
    """The spec is wrong, in itself or for its model."""


class TargetError(DiagnosticError):
    """The graph is not static, or the target would refuse it."""
