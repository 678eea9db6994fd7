"""The learned layers: the only part of a model that goes through torch's exporter."""

from detc.compiler.graph import Ops, Value, functions
from detc.compiler.graph.marks import NetworkKind, mark_network
from detc.compiler.graph.splicing import splice
from detc.compiler.lowering.exporter import export
from detc.compiler.ops.sampling import deform_conv
from detc.compiler.program.networks import Network
from detc.runtime.progress import announce


def run_network(
    op: Ops, network: Network, *inputs: Value, kind: NetworkKind = NetworkKind.HEAD
) -> list[Value]:
    """In a function of its own, so that a pass can work on the network as a whole."""
    step = op.cursor.step
    announce(f"Exporting `{step}`")
    graph = export(step, network.module, inputs)
    name = f"{step}.network"
    results = functions.call(
        op, name, lambda: splice(op, graph, inputs, {"DeformConv": deform_conv})
    )
    mark_network(functions.named(op.model, name), step, kind)
    return results
