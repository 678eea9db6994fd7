from dataclasses import dataclass

import onnx_ir as ir

from detc.compiler.graph import Value, functions
from detc.compiler.graph.control import repeat
from detc.compiler.graph.value import Traced
from support.graphs import evaluate, floats, runnable, written

X, Y = floats([1, 2]), floats([10, 20])


@dataclass(frozen=True)
class Pair(Traced):
    first: Value
    rest: dict


def test_a_function_takes_what_it_reads_and_gives_what_it_makes():
    def program(op, x, y):
        def body():
            made = x * 3
            return Pair(made, {"again": [made], "passed on": y, "fixed": op.constant(1.0), "n": 7})

        pair = functions.call(op, "triple", body)
        assert pair.rest["passed on"] is y and pair.rest["again"][0] is pair.first
        return pair.first + pair.rest["passed on"] + pair.rest["fixed"] + pair.rest["n"]

    model = written(program, X, Y)
    (function,) = model.functions.values()
    assert (function.name, len(function.inputs), len(function.outputs)) == ("triple", 1, 1)
    assert runnable(ir.to_proto(model))(X, Y).tolist() == [21, 34]
    assert evaluate(program, X, Y).tolist() == [21, 34]


def test_a_call_inside_a_loop_inside_a_call_reaches_the_outermost_values():
    def program(op, x, y):
        def trip(_, state):
            total = functions.call(op, f"add.{next(op.numbers)}", lambda: state[0] + y)
            return [total], total

        return functions.call(op, "sum", lambda: repeat(op, 4, [x], trip))

    model = written(program, X, Y, target="onnxruntime")
    assert "Loop" in {node.op_type for node in functions.named(model, "sum")}
    assert runnable(ir.to_proto(model))(X, Y).tolist() == [41, 82]
    assert evaluate(program, X, Y, target="onnxruntime").tolist() == [41, 82]
