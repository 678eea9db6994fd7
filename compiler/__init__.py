"""Compiles a `.det` spec to one static ONNX model, and verifies it against torchvision."""

from detc.compiler.api import compile, verify
from detc.compiler.compiled import Compiled
from detc.compiler.errors import SpecError, TargetError
from detc.compiler.verification.report import Report

__all__ = ["Compiled", "Report", "SpecError", "TargetError", "compile", "verify"]
