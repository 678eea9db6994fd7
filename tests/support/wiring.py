"""A graph's outline, which changes with any op, attribute, index, shape or edge of detc's own."""

import hashlib
from collections import Counter, defaultdict

import numpy as np

from detc.compiler.common.node_names import step_of
from detc.compiler.graph.marks import Role, role_of
from detc.compiler.graph.nodes import attributes_of, bodies_of


def outline(graph):
    """One line for each step. A digest covers all that leads to the step, so read the first."""
    digests, steps = {}, defaultdict(list)
    _trace(graph, digests, Counter())
    for node in graph.all_nodes():
        if role_of(node) is not Role.LEARNED:
            steps[step_of(node.name)].append(node)
    for step, nodes in steps.items():
        wiring = _digest(sorted(digests[node.outputs[0]] for node in nodes))
        counts = sorted(Counter(map(_kind, nodes)).items())
        yield f"{step} #{wiring}: " + ", ".join(f"{count} {kind}" for kind, count in counts)
    yield f"outputs #{_digest([(value.name, digests[value]) for value in graph.outputs])}"


def _kind(node):
    result = node.outputs[0]
    if node.op_type == "Cast":
        return f"Cast:{result.dtype.name.lower()}"
    return f"{node.op_type}{result.shape}" if node.op_type in ("TopK", "Loop") else node.op_type


def _trace(graph, digests, seen):
    for number, value in enumerate(graph.inputs):
        digests[value] = _digest(number, value.dtype, value.shape)
    for node in graph:
        if role_of(node) is Role.LEARNED:
            _as_a_source(node, digests, seen)
            continue
        attributes = attributes_of(node)
        for body in bodies_of(node):
            _trace(body, digests, seen)
            attributes["body"] = [digests[value] for value in body.outputs]
        inputs = [digests.get(value) or _constant(value) for value in node.inputs]
        for number, value in enumerate(node.outputs):
            digests[value] = _digest(node.op_type, attributes, inputs, number, value.shape)


def _as_a_source(node, digests, seen):
    """The exporter's nodes change with torch, so only what leaves them counts, in its order."""
    for value in node.outputs:
        if any(role_of(user) is not Role.LEARNED for user in value.consumers()):
            kind = (step_of(node.name), str(value.shape))
            seen[kind] += 1
            digests[value] = _digest(kind, seen[kind])


def _constant(value):
    """Longer lists of floats may be weights, whose last bits vary from one CPU to the next."""
    if value is None:
        return None
    array = value.const_value.numpy()
    if array.dtype.kind != "f":
        return _digest(array.shape, array.tolist())
    return _digest(array.shape, [f"{x:.4g}" for x in np.ravel(array)] if array.size <= 4 else None)


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
