import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from detc.compiler import testing
from support import zoo
from support.cases import WHOLE_TARGETS, Case
from support.pictures import picture
from support.published import case_for
from support.standins import standin

pytestmark = pytest.mark.slow


def some(*choices):
    """One of these settings, or none."""
    return st.sampled_from(["", *choices])


def numbers(key, values):
    return st.just("") | values.map(f"{key}={{}}".format)


fractions = st.integers(0, 10).map(lambda tenths: tenths / 10)
COMMON = [
    some("input.dtype=float32", "input.dtype=float32 input.range=255"),
    some("input.layout=nchw"),
    some("input.color=bgr"),
    numbers("input.batch", st.integers(1, 3)),
    some(
        "input.max_height=80 input.max_width=100", "preprocess.crop.top=9 preprocess.crop.width=77"
    ),
    some("preprocess.normalize=off", "preprocess.normalize.std=[0.3,0.2,0.25]"),
    some("preprocess.resize=off", "preprocess.resize.min=41 preprocess.resize.max=50"),
    some("preprocess.pad.multiple=16"),
    some("postprocess.only=[1]", "postprocess.threshold=off", "postprocess.threshold=0.1"),
    numbers("postprocess.nms.iou", fractions),
    numbers("postprocess.limit", st.integers(1, 70)),
    numbers("export.target", st.sampled_from(list(WHOLE_TARGETS))),
    some("export.forbid=[Resize,Pad]", "export.forbid=[Loop,Softmax]"),
]
PROPOSALS = [
    numbers("proposals.top", st.integers(30, 500)),
    numbers("proposals.nms.iou", fractions.filter(bool)),
    some("proposals.threshold=0.2", "proposals.limit=17"),
]
DENSE = [numbers("postprocess.top", st.integers(5, 500)), some("export.outputs=packed")]
OWN = {
    "faster": [*PROPOSALS, some("export.outputs=packed", "export.outputs=deepstream")],
    "mask": [*PROPOSALS, some("postprocess.masks=image"), some("postprocess.masks.threshold=0.5")],
    "keypoint": PROPOSALS,
}


@st.composite
def cases(draw):
    family = draw(st.sampled_from(list(zoo.FAMILIES)))
    return family, " ".join(draw(part) for part in [*COMMON, *OWN.get(family, DENSE)]).split()


@settings(max_examples=settings().max_examples // 10)
@given(cases())
def test_a_random_spec_is_static_legal_and_right(drawn):
    family, written = drawn
    case = Case(family, *written)
    testing.assert_static(case.compiled)
    testing.assert_legal(case.compiled)
    case.matches([picture(0), picture(1, 60, 100), picture(2)])


DESCRIBED = [
    *COMMON[:4],
    some("preprocess.crop.top=9 preprocess.crop.width=77"),
    numbers("preprocess.resize.filter", st.sampled_from(["opencv", "area", "antialias", "pillow"])),
    some("preprocess.resize.round=nearest"),
    some("preprocess.pad.place=corner", "preprocess.pad.place=center"),
    some("head.select=all", "head.score=sqrt(class)", "head.boxes.order=yx"),
    some("postprocess.threshold=0.05", "postprocess.top=9"),
    numbers("postprocess.nms.iou", fractions),
    some("postprocess.nms.merge=average", "postprocess.nms.agnostic=false"),
    numbers("postprocess.limit", st.integers(1, 70)),
    numbers("postprocess.restore.scale", st.sampled_from(["actual", "nominal", "ratio"])),
    some("postprocess.restore.clip=true", "postprocess.restore.clip=false"),
    COMMON[-2],
    some("export.forbid=[Resize,Loop]"),
]
FRAMES = st.tuples(st.integers(60, 400), st.integers(80, 400))


@settings(max_examples=settings().max_examples // 4)
@given(st.sampled_from(["yolox_person", "nanodet", "yolov8face"]), FRAMES, st.tuples(*DESCRIBED))
def test_a_random_described_spec_is_static_legal_and_right(name, frame, parts):
    case = case_for(name, standin(name), frame, *" ".join(parts).split())
    testing.assert_static(case.compiled)
    testing.assert_legal(case.compiled)
    report = case.verify([picture(seed, *frame) for seed in range(3)])
    assume(report.detections and not report.limits_hit)
    assert report, report
