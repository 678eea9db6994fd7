"""The learned layers: the only part of a model that goes through torch's exporter."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir
from torch import Tensor, nn

from detc.compiler.graph import Ops, Value
from detc.compiler.graph.builder import BuildError
from detc.compiler.lowering.convolutions import lower_convolution
from detc.compiler.lowering.exporter import export
from detc.compiler.lowering.int8.channels_last import after_int8
from detc.compiler.lowering.int8.choice import choose
from detc.compiler.lowering.int8.quantizer import quantize
from detc.compiler.lowering.nodes import array_of, attributes_of
from detc.compiler.lowering.precision import assign_types
from detc.compiler.planning.plan import Plan
from detc.runtime.progress import announce


class _Layers(nn.Module):
    def __init__(self, module: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.module, *inputs)


def forward(module: Any, *inputs: Tensor) -> Any:
    return module(*inputs)


def run_layers(
    op: Ops, plan: Plan, module: Any, call: Callable[..., Any], *inputs: Value
) -> list[Value]:
    """Adds `call(module, *inputs)` to the graph, in the plan's precision."""
    announce(f"Exporting `{op.current_step}`")
    graph = export(op.current_step, _Layers(module, call).eval(), inputs)
    precision, is_head = plan.spec["export.precision"], module is not plan.model.backbone
    if plan.observed is not None:
        symmetric, observed = op.lowering.int8 == "symmetric", plan.observed[op.current_step]
        if len(observed) != len(choose(graph, is_head=is_head).tensors):
            reason = "its layers change with the batch, and calibration runs one picture at a time"
            raise BuildError(op.current_step, reason, "use `batch = 1`, or another precision")
        graph = quantize(graph, observed, symmetric=symmetric, is_head=is_head)
    known = _replay_graph(op, graph, inputs, half=precision == "fp16")
    if precision == "int8" and plan.observed is None:
        chosen = choose(graph, is_head=is_head)
        op.watched += [(op.current_step, known[v], v in chosen.inputs) for v in chosen.tensors]
    return [known[value] for value in graph.outputs]


def _replay_graph(
    op: Ops, graph: ir.Graph, inputs: tuple[Value, ...], *, half: bool
) -> dict[ir.Value, Value]:
    """Our value for each of the exported graph's."""
    known = dict(zip(graph.inputs, inputs, strict=True))

    def value_of(value: ir.Value) -> Value:
        if value not in known:
            array = array_of(value)
            assert array is not None
            known[value] = op.constant(array)
        return known[value]

    for node in graph:
        if node.op_type == "Constant" or node.outputs[0] in known:
            continue
        if node.domain or any(a.type == ir.AttributeType.GRAPH for a in node.attributes.values()):
            raise BuildError(op.current_step, f"{node.op_type} has no static, standard form")
        operands = [None if value is None else value_of(value) for value in node.inputs]
        operands = assign_types(node.op_type, operands) if half else operands
        if fused := lower_convolution(op, node, operands):
            known[fused[0].outputs[0]] = fused[1]
        else:
            known.update(zip(node.outputs, _replay(op, node, operands), strict=False))
    return known | {value: value_of(value) for value in graph.outputs}


def _replay(op: Ops, node: ir.Node, operands: list[Value | None]) -> list[Value]:
    first = operands[0] if operands else None
    if first is not None and node.op_type == "Identity":
        return [first]
    if first is not None and node.op_type == "CastLike" and operands[1] is not None:
        return [first.to(operands[1].dtype)]
    if first is not None and _is_global_mean(node, operands):
        return [op.GlobalAveragePool(first)]
    attributes = attributes_of(node)
    if (result := after_int8(op, node.op_type, operands, attributes)) is not None:
        return [result]
    used = [i for i, value in enumerate(node.outputs) if value.uses() or value.is_graph_output()]
    count = len(node.outputs) if node.op_type in ("Split", "TopK") else used[-1] + 1
    return op.emit(node.op_type, operands, attributes, count)


def _is_global_mean(node: ir.Node, operands: list[Value | None]) -> bool:
    """As a pool, it can stay in the layout that a runtime gives the convolutions around it."""
    data, axes = (*operands, None)[:2]
    if node.op_type != "ReduceMean" or node.attributes.get_int("keepdims") == 0:
        return False
    listed = [] if axes is None or axes.constant is None else sorted(axes.constant % 4)
    return data is not None and len(data.shape) == 4 and listed == [2, 3]
