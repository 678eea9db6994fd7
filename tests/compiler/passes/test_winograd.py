import pytest

from detc.compiler.passes import winograd
from support import zoo
from support.cases import Case, shared


@pytest.mark.slow
@pytest.mark.parametrize("family", ["mask", "keypoint", "retina", "fcos"])
def test_whole_models_with_every_convolution_that_can_take_it(family, monkeypatch):
    monkeypatch.setattr(winograd, "MIN_CHANNELS", zoo.WIDTH)
    monkeypatch.setattr(winograd, "MIN_TILES", 1)
    case = Case(family, "export.target=onnxruntime", "input.batch=2")
    case.matches()
    ours, direct = (
        [n.op_type for n in c.compiled.proto.graph.node] for c in (case, shared(family))
    )
    assert ours.count("Conv") <= direct.count("Conv") - 4
