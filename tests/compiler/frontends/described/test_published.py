"""Each published family's spec, on a random network, against its publisher's own pipeline."""

from functools import cache

import pytest

from detc.compiler import testing
from support.pictures import picture
from support.published import Host, case_for, offsets
from support.publishers import PUBLISHERS
from support.standins import FRAME, standin

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::detc.runtime.DetcWarning")]

PICTURES = [picture(seed, *FRAME) for seed in (0, 1)]
QUANTISED = ("yolov8n_int8", "yolo11_face")


@cache
def compiled(name, *settings):
    return case_for(name, standin(name), FRAME, *settings)


@pytest.mark.parametrize("name", PUBLISHERS)
def test_matches_its_publisher(name):
    case, host = compiled(name), Host(standin(name), widened=True)
    for pixels, ours in zip(PICTURES, case.detector(PICTURES), strict=True):
        theirs = PUBLISHERS[name](host, pixels, False)
        off, scores_off = offsets(ours, theirs)
        assert 3 <= len(off) == len(ours) == len(theirs.scores)
        assert off.max() < 0.05 and scores_off.max() < 1e-4
    testing.assert_static(case.compiled)
    report = case.matches(PICTURES)
    assert report.precision == ("int8" if name == "yolov8n_int8" else "fp32")


@pytest.mark.parametrize("name", [name for name in PUBLISHERS if name not in QUANTISED])
@pytest.mark.wide(keep="blazeface|yolov8face")
def test_builds_in_tensorrt(name):
    settings = [] if name in ("deimv2", "openseeface") else ["postprocess.nms.rounds=4"]
    testing.assert_builds(compiled(name, *settings).compiled, "tensorrt_rtx")


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("name", PUBLISHERS)
@pytest.mark.wide(
    keep="(blazeface|deimv2|yolofastestv2)-onnxruntime|(fastestdet|centerface)-openvino"
)
def test_a_batch_on_a_cpus_own_target(name, target):
    compiled(name, "input.batch=2", f"export.target={target}").matches(PICTURES, backend=target)
