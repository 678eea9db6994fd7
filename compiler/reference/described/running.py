"""Runs a graph as it stands, on ONNX Runtime."""

import onnx
import onnx_ir as ir
import torch

from detc.compiler.reference.described.network import Raw
from detc.runtime.runners.ort import CpuRunner

PICKS, SCORES = "detc_picks_{}", "detc_scores_{}"


class Runnable:
    def __init__(self, proto: onnx.ModelProto) -> None:
        # For `portable`, quantised layers round as ONNX defines, in no kernel that may overflow.
        self._runner = CpuRunner(proto.SerializeToString())

    def __call__(self, feeds: Raw) -> Raw:
        outputs = self._runner.run({name: x.contiguous().numpy() for name, x in feeds.items()})
        return {name: torch.from_numpy(array) for name, array in outputs.items()}


def with_forced_tops(proto: onnx.ModelProto) -> tuple[Runnable, int]:
    """A copy in which each top-k is given its indices and shows its scores, and their count."""
    model: ir.Model = ir.from_proto(proto)
    graph = model.graph
    tops = [node for node in graph if node.op_type == "TopK" and node.outputs[1].uses()]
    for number, top in enumerate(tops):
        scores, picks = top.inputs[0], ir.val(PICKS.format(number), ir.DataType.INT64)
        axis = {"axis": top.attributes.get_int("axis", -1)}
        gather = ir.node("GatherElements", [scores, picks], axis)
        shown = ir.node("Identity", [scores], outputs=[ir.val(SCORES.format(number))])
        top.prepend([gather, shown])
        top.prepend(copy := ir.node("Identity", [picks]))
        for old, new in zip(top.outputs, (gather.outputs[0], copy.outputs[0]), strict=True):
            if old.is_graph_output():  # the copy's outputs keep their names
                new.name, old.name = old.name, f"{old.name}/unforced"
            old.replace_all_uses_with(new, replace_graph_outputs=True)
        graph.inputs.append(picks)
        graph.outputs.append(shown.outputs[0])
    return Runnable(ir.to_proto(model)), len(tops)
