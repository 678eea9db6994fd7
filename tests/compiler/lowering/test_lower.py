"""The model before any pass: a short graph of calls."""

import inspect
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from detc.compiler.driver.pipeline import lower_to_calls
from detc.compiler.lowering.lower import LOWERINGS
from detc.compiler.program import (
    Step,
    described,
    layers,
    outputs,
    postprocess,
    preprocess,
    proposals,
    stages,
)
from detc.compiler.program.step import Result
from detc.runtime.pictures.inputs import fit_picture, pack
from detc.runtime.runners.ort import CpuRunner
from support import zoo
from support.cases import Case, shared


def test_every_step_has_a_lowering():
    modules = (preprocess, layers, described, proposals, postprocess, stages, outputs)
    classes = {
        kind for module in modules for _, kind in inspect.getmembers(module, inspect.isclass)
    }
    assert {kind for kind in classes if issubclass(kind, Step)} - {Step} == set(LOWERINGS)


def kinds_in(hint):
    """Of a class, an optional one, or a tuple of them."""
    return [own for own in get_args(hint) or [hint] if own not in (type(None), ...)]


@pytest.mark.parametrize("step", LOWERINGS, ids=lambda step: step.__name__)
def test_a_lowering_takes_and_gives_what_its_step_declares(step):
    hints, operands = get_type_hints(LOWERINGS[step]), step.operand_kinds()
    assert list(hints) == ["op", "step", *operands, "return"]
    for name, kind in operands.items():
        assert all(issubclass(own, kind) for own in kinds_in(hints[name])), name
    declared = [item.kind for item in vars(step).values() if isinstance(item, Result)]
    for own, kind in zip(kinds_in(hints["return"]), declared or [operands["pairs"]], strict=True):
        assert issubclass(own, kind)


@pytest.mark.parametrize("family", zoo.FAMILIES)
@pytest.mark.parametrize("target", ["portable", "onnxruntime"])
@pytest.mark.slow
def test_one_call_for_each_step_gives_the_compiled_models_results(family, target):
    case = shared(family, f"export.target={target}")
    model = lower_to_calls(case.program)
    keys = [step.place.key for step in case.program.steps]
    assert [(node.name, node.op_type) for node in model.graph] == [(key, key) for key in keys]
    assert all(node.op_identifier() in model.functions for node in model.graph)

    onnx.checker.check_model(proto := ir.to_proto(model), full_check=True)
    frame = case.program.input
    feeds = pack([fit_picture(case.pictures(1)[0], frame, None)], frame)
    ours, compiled = CpuRunner(proto.SerializeToString()).run(feeds), case.run(feeds)
    assert list(ours) == list(compiled) and compiled["num_detections"].all()
    for name in compiled:
        np.testing.assert_allclose(ours[name], compiled[name], atol=1e-3, err_msg=name)


def calls(model):
    """Each call, with the calls that it reads and the shapes that it gives."""

    def source(value):
        return f"{value.producer().name}:{value.index()}" if value.producer() else value.name

    for node in model.graph:
        shapes = " ".join(str(value.shape) for value in node.outputs)
        yield f"  {node.name}({', '.join(map(source, node.inputs))}) -> {shapes}"


def test_how_the_calls_are_wired(snapshot):
    lines = []
    for family in ("mask", "keypoint", "fcos", "ssd"):
        lines += [family, *calls(lower_to_calls(Case(family).program))]
    snapshot(Path(__file__).with_name("calls.txt"), "\n".join(lines) + "\n")
