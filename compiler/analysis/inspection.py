"""What is in an ONNX file, whoever made it, and what a target would refuse."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from math import prod
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from detc.compiler.common.maxima import MAX_FILE_BYTES
from detc.compiler.common.node_names import step_of
from detc.compiler.common.quiet import quiet
from detc.compiler.targets.catalog import release
from detc.compiler.targets.checker import Blocker, check, check_target, static_rules
from detc.runtime.model import metadata
from detc.runtime.model.stored import entry, metadata_of, weight_bytes

_NODES_SHOWN = 3
_FOLDING_ROUNDS = 8


@dataclass(frozen=True)
class Port:
    name: str
    type: str
    shape: list[int | str] | None

    def __str__(self) -> str:
        shape = "any shape" if self.shape is None else f"[{','.join(map(str, self.shape))}]"
        return f"{self.name:28}{self.type:9}{shape}"


@dataclass
class Cost:
    nodes: int = 0
    weight_bytes: int = 0
    largest_tensor_bytes: int = 0


@dataclass(frozen=True)
class Inspection:
    opset: int
    inputs: list[Port]
    outputs: list[Port]
    spec: str | None
    steps: dict[str, Cost]
    dynamic: list[Blocker]
    """Why the graph is not static. Only `blockers` stop the target."""
    target: str
    blockers: list[Blocker]
    weight_bytes: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if self.spec:
            yield self.spec
        for title, ports in (("inputs", self.inputs), ("outputs", self.outputs)):
            yield from (f"{title}:", *(f"  {port}" for port in ports))
        if self.steps:
            yield f"\n{'step':26}{'nodes':>6}{'weights':>13}{'largest tensor':>17}"
        for step, cost in self.steps.items():
            weights, largest = cost.weight_bytes / 1e6, cost.largest_tensor_bytes / 1e6
            yield f"{step:26}{cost.nodes:6}{weights:10.1f} MB{largest:14.1f} MB"
        if self.weight_bytes > MAX_FILE_BYTES:
            size = self.weight_bytes / 2**30
            yield f"\nits weights take {size:.1f} GB, and detc compiles up to 2 GB"
        yield f"\nopset {self.opset}, {'not static:' if self.dynamic else 'static'}"
        yield from describe(self.dynamic)
        yield f"{self.target} would refuse it:" if self.blockers else f"legal for {self.target}"
        yield from describe(self.blockers)


def describe(blockers: Iterable[Blocker]) -> Iterator[str]:
    for blocker in blockers:
        yield f"  {blocker.reason}"
        yield from (f"    at {node}" for node in blocker.nodes[:_NODES_SHOWN])
        if len(blocker.nodes) > _NODES_SHOWN:
            yield f"    and {len(blocker.nodes) - _NODES_SHOWN} more"
        yield f"    (source: {blocker.source})"


def inspect(
    proto: onnx.ModelProto, target: str | None = None, version: str | None = None
) -> Inspection:
    """Without a `target`: the one that detc compiled the model for, or else `portable`."""
    about = metadata_of(proto, "the model") if entry(proto, metadata.KEY) else None
    if target is None and about:
        target, version = about.target, version or about.target_version
    against = release(target or "portable", version)
    model = ir.from_proto(proto if about else _with_shapes(proto))
    _expose_constants(model)
    return Inspection(
        opset=model.opset_imports.get("", 0),
        inputs=[_port(value) for value in model.graph.inputs if not value.is_initializer()],
        outputs=list(map(_port, model.graph.outputs)),
        spec=about.spec if about else None,
        steps=_costs(model) if about else {},
        dynamic=check(
            model if about else _folded(proto), static_rules(loops=against.choices.has_any_loop)
        ),
        target=f"{against.target} {version}" if version else str(against),
        blockers=check_target(model, against, about.parts if about else None),
        weight_bytes=weight_bytes(proto),
    )


def _with_shapes(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Rules need types, which few exporters record. A graph too broken to infer still has ops."""
    try:
        return onnx.shape_inference.infer_shapes(proto, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return proto


def _folded(proto: onnx.ModelProto) -> ir.Model:
    """Exporters compute shapes with nodes, even where the input's is fixed."""
    model: ir.Model = ir.from_proto(_with_shapes(proto))
    with suppress(Exception), quiet():  # what cannot be folded is judged as it stands
        for _ in range(_FOLDING_ROUNDS):
            changed = optimizer.fold_constants(
                model, onnx_shape_inference=True, should_fold=_is_shape_work
            )
            common.RemoveUnusedNodesPass()(model)
            if not changed.modified:
                break
    return model


def _is_shape_work(node: ir.Node) -> bool | None:
    """None leaves it to the folder, which would keep these."""
    return True if node.op_type in ("ConstantOfShape", "Expand", "Range") else None


def _expose_constants(model: ir.Model) -> None:
    for node in model.graph.all_nodes():
        if node.op_type == "Constant" and not node.domain:
            node.outputs[0].const_value = ir.convenience.get_const_tensor(node.outputs[0])


def _port(value: ir.Value) -> Port:
    dtype = value.dtype.numpy().name if value.dtype else "?"
    shape = None if value.shape is None else [_dim(dim) for dim in value.shape]
    return Port(value.name or "", dtype, shape)


def _dim(dim: int | ir.SymbolicDim) -> int | str:
    return dim if isinstance(dim, int) else dim.value or "?"


def _costs(model: ir.Model) -> dict[str, Cost]:
    """A weight that several steps share counts for the first."""
    costs: dict[str, Cost] = {}
    seen: set[ir.Value] = set()
    for node in model.graph.all_nodes():
        cost = costs.setdefault(step_of(node.name) or node.name or "", Cost())
        cost.nodes += 1
        cost.largest_tensor_bytes = max(cost.largest_tensor_bytes, *map(_bytes, node.outputs))
        for value in node.inputs:
            if value is not None and value.const_value is not None and value not in seen:
                cost.weight_bytes += value.const_value.nbytes
                seen.add(value)
    return costs


def _bytes(value: ir.Value) -> int:
    if value.shape is None or value.dtype is None or not value.shape.is_static():
        return 0
    return int(prod(value.shape.numpy()) * value.dtype.itemsize)
