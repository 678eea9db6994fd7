"""Assertions for users' own tests. Each takes what `compile` returned, or an ONNX file's path."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from detc.compiler.analysis.inspection import describe, inspect
from detc.compiler.driver.api import verify
from detc.compiler.driver.compiled import Compiled
from detc.compiler.verification.reporting.report import Report
from detc.runtime import runners
from detc.runtime.errors import EngineError
from detc.runtime.model import stored
from detc.runtime.system.files import PathLike

if TYPE_CHECKING:
    import onnx
    from torch import nn

__all__ = ["assert_builds", "assert_legal", "assert_matches", "assert_static"]


def assert_static(model: Compiled | PathLike) -> None:
    """Every tensor has a fixed shape, and no op's shape depends on the picture."""
    __tracebackhide__ = True
    if found := inspect(_proto(model)).dynamic:
        raise AssertionError("\n".join(["the model is not static:", *describe(found)]))


def assert_legal(
    model: Compiled | PathLike, target: str | None = None, version: str | float | None = None
) -> None:
    """The model breaks none of the target's rules. By default, that is its own target."""
    __tracebackhide__ = True
    found = inspect(_proto(model), target, None if version is None else str(version))
    if found.blockers:
        lines = [f"{found.target} would refuse the model:", *describe(found.blockers)]
        raise AssertionError("\n".join(lines))


def assert_builds(model: Compiled | PathLike, backend: str | None = None) -> None:
    """TensorRT builds an engine, or an NPU's compiler the network. Only `tensorrt` needs a GPU."""
    __tracebackhide__ = True
    try:
        runners.build(stored.from_proto(_proto(model)), backend)
    except EngineError as error:
        raise AssertionError(str(error)) from None


def assert_matches(
    spec: PathLike | Compiled, model: nn.Module | None = None, **options: Any
) -> Report:
    """`verify`, with the same arguments, passes. Nothing to compare is a failure.

    It tests the lowering, so a described model's weights may be random.
    """
    __tracebackhide__ = True
    given = options.pop("overrides", ())
    overrides = ["verify.description=trusted", *([given] if isinstance(given, str) else given)]
    if not (report := verify(spec, model, overrides=overrides, **options)):
        raise AssertionError(str(report))
    return report


def _proto(model: Compiled | PathLike) -> onnx.ModelProto:
    return model.proto if isinstance(model, Compiled) else stored.read_onnx(model)
