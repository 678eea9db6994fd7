"""Compiles a `.det` spec to one static ONNX model, and verifies it against the original."""

from detc.compiler.common.errors import SpecError, TargetError
from detc.compiler.driver.api import compile, verify
from detc.compiler.driver.compiled import Compiled
from detc.compiler.exporting.api import NotVerified, export
from detc.compiler.verification.reporting.report import Report

__all__ = [
    "Compiled",
    "NotVerified",
    "Report",
    "SpecError",
    "TargetError",
    "compile",
    "export",
    "verify",
]
