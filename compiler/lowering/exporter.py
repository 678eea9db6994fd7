"""torch's ONNX exporter, made quiet, and its result made plain."""

import io
from contextlib import AbstractContextManager, nullcontext, redirect_stderr, redirect_stdout
from functools import cache
from typing import Any
from unittest import mock

import onnx_ir as ir
import torch
from onnx_ir.passes import common
from onnxscript import optimizer
from torch import nn

from detc.compiler.graph import Value, opsets
from detc.compiler.graph.builder import BuildError
from detc.compiler.lowering.fusion import fold_into_convolutions
from detc.runtime.errors import first_line


def export(step: str, layers: nn.Module, inputs: tuple[Value, ...]) -> ir.Graph:
    examples = tuple(torch.empty(value.shape) for value in inputs)
    try:
        # On failure the exporter prints whole graphs. Its optimiser drops "small" constants.
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            torch.no_grad(),
            _one_registry(),
        ):
            program = torch.onnx.export(
                layers, examples, dynamo=True, opset_version=opsets.WRITTEN, optimize=False
            )
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise BuildError(step, f"torch cannot export it: {first_line(cause)}") from error
    assert program is not None
    model: ir.Model = program.model
    common.InlinePass()(model)
    optimizer.fold_constants(model, onnx_shape_inference=True, input_size_limit=1 << 24)
    common.RemoveUnusedNodesPass()(model)
    fold_into_convolutions(model.graph)
    common.RemoveUnusedNodesPass()(model)
    return model.graph


def _one_registry() -> AbstractContextManager[object]:
    """Half of a small export goes into rebuilding torch's table of ops, which never changes."""
    try:
        from torch.onnx._internal.exporter._registration import ONNXRegistry

        return mock.patch.object(ONNXRegistry, "from_torchlib", _remembered(ONNXRegistry))
    except (ImportError, AttributeError):  # it is private, and without it an export is only slower
        return nullcontext()


@cache
def _remembered(registry: Any) -> object:
    return staticmethod(cache(registry.from_torchlib))
