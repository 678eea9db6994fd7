"""Parts of a compiled model as models of their own: inside a CUDA graph no node can be timed."""

import numpy as np
import onnx_ir as ir

from detc.compiler.common.node_names import step_of
from detc.compiler.driver import pipeline
from detc.compiler.graph import marks
from detc.compiler.passes.manager import passes_for, run_passes

SEED = {"seed": np.ones(1, np.float32)}
_FLOAT, _FLOATS = ir.DataType.FLOAT, (ir.DataType.FLOAT, ir.DataType.FLOAT16)


def with_roles(program):
    """The graph as compiled, while its nodes still say which are learned layers."""
    model, goal = pipeline.lower_to_calls(program), pipeline.calibrated_goal(program)
    run_passes(model, goal, passes_for(goal))
    return ir.to_proto(model)


def learned_layers(proto):
    return _part(proto, lambda node: marks.role_of(node) is marks.Role.LEARNED)


def prefixes(proto):
    """Each step's name, with the model cut off after it."""
    steps = list(dict.fromkeys(step_of(node.name) for node in proto.graph.node))
    for count, step in enumerate(steps, 1):
        yield step, _part(proto, lambda node, own=steps[:count]: step_of(node.name) in own)


def _part(proto, is_kept):
    """What the rest gave it is made from one number, and what it gives is reduced to one."""
    model = ir.from_proto(proto)
    graph, seed = model.graph, ir.val("seed", _FLOAT, ir.Shape([1]))
    kept, tape = [node for node in graph if is_kept(node)], ir.tape.Tape()
    inside = set(kept)
    given = (value for node in kept for value in node.inputs if value and value.producer())
    for value in dict.fromkeys(value for value in given if value.producer() not in inside):
        shape = tape.op("Constant", [], {"value": ir.tensor(np.array(value.shape.dims, np.int64))})
        filled = tape.op("Expand", [tape.op("Cast", [seed], {"to": int(value.dtype)}), shape])
        value.replace_all_uses_with(filled, replace_graph_outputs=True)
    graph.insert_before(graph[0], tape.nodes)
    made = [value for node in kept for value in node.outputs]
    results = [v for v in made if v.is_graph_output() or not inside.issuperset(v.consumers())]
    graph.outputs[:] = [_one_number(graph, value) for value in results]
    graph.inputs.append(seed)
    ir.passes.common.RemoveUnusedNodesPass()(model)
    graph.inputs[:] = [value for value in graph.inputs if value.uses()]
    return ir.to_proto(model)


def _one_number(graph, value):
    if value.dtype == ir.DataType.UINT8 and value.producer().op_type == "Cast":
        value = value.producer().inputs[0]  # TensorRT has uint8 only at a graph's edges
    tape, result = ir.tape.Tape(graph), ir.val(f"{value.name}/most", _FLOAT, ir.Shape([1]))
    floats = value if value.dtype in _FLOATS else tape.op("Cast", [value], {"to": int(_FLOAT)})
    most = tape.op("Cast", [tape.op("ReduceMax", [floats])], {"to": int(_FLOAT)})
    shape = tape.op("Constant", [], {"value": ir.tensor(np.ones(1, np.int64))})
    return tape.op("Reshape", [most, shape], output=result)
