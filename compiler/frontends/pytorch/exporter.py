"""torch's ONNX exporter, made quiet, and its result made plain."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common
from onnxscript import optimizer

from detc.compiler.common.opset import OPSET
from detc.compiler.frontends.pytorch.missing_ops import MISSING_OPS
from detc.compiler.program.network import CannotExport, Shape
from detc.runtime.errors import first_line
from detc.runtime.system.progress import announce


def export(name: str, module: torch.nn.Module, shapes: Sequence[Shape]) -> ir.Graph:
    announce(f"Exporting {name}")
    model = _exported(module, tuple(map(torch.empty, shapes)))
    common.InlinePass()(model)
    # The exporter computes shapes with nodes, and these must become numbers.
    optimizer.fold_constants(model, onnx_shape_inference=True, input_size_limit=1 << 24)
    common.RemoveUnusedNodesPass()(model)
    return model.graph


def _exported(module: Any, examples: tuple[torch.Tensor, ...]) -> ir.Model:
    # On failure the exporter prints whole graphs.
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            with torch.no_grad(), _one_registry():
                # Its optimiser drops "small" constants.
                program: Any = torch.onnx.export(
                    module,
                    examples,
                    dynamo=True,
                    opset_version=OPSET,
                    optimize=False,
                    custom_translation_table=MISSING_OPS,
                )
        except Exception as error:
            reason = first_line(_root_cause(error))
            raise CannotExport(f"torch cannot export it: {reason}") from error
    model: ir.Model = program.model
    return model


def _root_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else _root_cause(error.__cause__)


@contextmanager
def _one_registry() -> Iterator[None]:
    """Half of a small export goes into rebuilding torch's table of ops, which never changes."""
    if (found := _registry_builder()) is None:
        yield
        return
    registry, original, remembered = found
    registry.from_torchlib = remembered
    try:
        yield
    finally:
        registry.from_torchlib = original


@cache
def _registry_builder() -> tuple[Any, object, object] | None:
    """torch's class, the method that builds the table, and one that builds it just once."""
    try:
        from torch.onnx._internal.exporter._registration import ONNXRegistry

        original = vars(ONNXRegistry)["from_torchlib"]
    except (ImportError, KeyError):  # it is private, and without it an export is only slower
        return None
    return ONNXRegistry, original, staticmethod(cache(ONNXRegistry.from_torchlib))
