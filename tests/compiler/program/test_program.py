import dataclasses

import pytest

from detc.compiler.program.postprocess import Nms, Threshold
from detc.compiler.program.preprocess import Resize
from detc.compiler.program.sizes import Scale
from support.cases import Case

TEXT = "input { height = 75 width = 100 }\npostprocess {\n  nms(iou = 0.25)\n}"


@pytest.fixture(scope="module")
def program():
    return Case("retina", text=TEXT).program


def test_a_step_has_every_value_and_its_place(program):
    nms, resize = program.the(Nms), program.the(Resize)
    assert (nms.iou, nms.candidates, nms.rounds, nms.keep) == (0.25, 5120, 32, 30)
    assert (nms.place.key, nms.place.span.line, nms.place.written) == ("postprocess.nms", 3, True)
    assert (resize.rule, resize.extent, resize.place.written) == (Scale(90, 130), (90, 120), False)
    assert program.the(Threshold).place.span.text == "postprocess"


def test_it_is_frozen(program):
    with pytest.raises(dataclasses.FrozenInstanceError):
        program.the(Nms).iou = 0.5
    with pytest.raises(dataclasses.FrozenInstanceError):
        program.steps = ()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda steps: steps[:4] + steps[5:], "`model.head` takes feature maps, not"),
        (lambda steps: steps[:-1], "ends with `limit` rows in the frame"),
        (lambda steps: steps[:2] + steps[1:], "share a key"),
    ],
)
def test_steps_that_do_not_fit_together_are_no_program(program, change, words):
    with pytest.raises(TypeError, match=words):
        dataclasses.replace(program, steps=change(program.steps))
