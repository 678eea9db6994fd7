"""Holds any ONNX model to a list of rules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from detc.compiler.targets import rules
from detc.compiler.targets.rules import Rule
from detc.compiler.targets.target import Release
from detc.runtime.model.metadata import Cuts

_PROMISE = "detc's promise of static graphs"
_SEQUENCE_OPS = """ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap SplitToSequence"""


@dataclass(frozen=True)
class Blocker:
    reason: str
    source: str
    nodes: tuple[str, ...]
    """Empty when the reason concerns the whole model."""


def static_rules(*, loops: bool) -> tuple[Rule, ...]:
    dynamic = f"NonZero NonMaxSuppression Compress Unique If Scan {_SEQUENCE_OPS}".split()
    return (
        rules.FixedShapes(source=_PROMISE),
        rules.StandardDomain(source=_PROMISE),
        rules.Refuse(dynamic if loops else [*dynamic, "Loop"], "is not static", source=_PROMISE),
    )


def check_target(model: ir.Model, release: Release, parts: Cuts | None = None) -> list[Blocker]:
    """A model without `parts` is taken to be all network."""
    if release.host_rules is None or parts is None:
        found = check(model, release.rules)
    else:
        network = network_of(model, parts)
        found = check(network, release.rules) + check(model, release.host_rules)
    if (opset := model.opset_imports.get("", 0)) > release.max_opset:
        reason = f"takes opsets up to {release.max_opset}, and this is {opset}"
        found.insert(0, Blocker(reason, f"the release notes of {release}", ()))
    return found


def network_of(model: ir.Model, parts: Cuts) -> ir.Model:
    graph = ir.convenience.extract(model.graph, parts.canvas, parts.results)
    return ir.Model(graph, ir_version=model.ir_version)


def check(model: ir.Model, against: Sequence[Rule]) -> list[Blocker]:
    """Every blocker at once, with the nodes that share a reason grouped under it."""
    places: dict[str, list[str]] = defaultdict(list)
    sources: dict[str, str] = {}
    nodes = _nodes(model)
    values = [(value.name or "", value) for value in model.graph.inputs]
    values += [(name, value) for name, node in nodes for value in node.outputs if value.name]
    for rule in against:
        for reason in rule.against_model(model):
            sources.setdefault(reason, rule.source)
        for reason, place in _objections(rule, nodes, values):
            sources.setdefault(reason, rule.source)
            places[reason].append(place)
    return [
        Blocker(reason, source, tuple(dict.fromkeys(places[reason])))
        for reason, source in sources.items()
    ]


def _objections(
    rule: Rule, nodes: list[tuple[str, ir.Node]], values: list[tuple[str, ir.Value]]
) -> Iterator[tuple[str, str]]:
    """Each reason, with the name of the node that it concerns."""
    for name, node in nodes:
        for reason in rule.against_node(node):
            yield reason, name
    for name, value in values:
        for reason in rule.against_value(value):
            yield reason, name


def _nodes(model: ir.Model) -> list[tuple[str, ir.Node]]:
    """By name. A call of a local function stands for the nodes inside it."""
    bodies = [model.graph, *(function.graph for function in model.functions.values())]
    nodes = (node for body in bodies for node in body.all_nodes())
    plain = (node for node in nodes if node.op_identifier() not in model.functions)
    return [(node.name or f"{node.op_type} #{index}", node) for index, node in enumerate(plain)]
