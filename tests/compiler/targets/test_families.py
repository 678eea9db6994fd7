"""Every family on every runtime that works without a GPU."""

import onnx
import pytest

from detc.compiler import testing
from support import zoo
from support.cases import WHOLE_TARGETS, Case, few_rounds, shared

pytestmark = pytest.mark.slow

RELEASES = [release for target in WHOLE_TARGETS.values() for release in target.releases]
families = pytest.mark.parametrize("family", zoo.FAMILIES)


@families
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.wide(keep="1-fp32-(retina|ssdlite)|2-fp16-(keypoint|fcos)|2-fp32-mask")
def test_builds_in_tensorrt_rtx(family, precision, batch):
    case = Case(
        family,
        *few_rounds(family),
        "export.target=tensorrt_rtx",
        f"export.precision={precision}",
        f"input.batch={batch}",
    )
    testing.assert_builds(case.compiled)
    case.matches()


@families
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.wide(keep="onnxruntime-(mask|keypoint|ssd)|openvino-(mask|fcos)")
def test_runs_and_matches(family, backend):
    shared(family).matches(backend=backend)
    Case(family, f"export.target={backend}", "input.batch=2").matches(backend=backend)


@families
def test_portable_is_legal_everywhere(family):
    for release in RELEASES:
        testing.assert_legal(shared(family).compiled, release.target, release.version or None)


@pytest.mark.parametrize("release", RELEASES[1:], ids=str)
@pytest.mark.wide(keep="onnxruntime 1.32|cuda .*")
def test_each_release_at_its_newest_opset(release):
    if release.target in ("onnxruntime", "cuda"):  # Python 3.10 gets no recent one
        pytest.importorskip("onnxruntime", minversion=release.version)
    settings = [f"export.target={release.target}", f"export.version={release.version}"]
    case = Case("mask", *settings, f"export.opset={release.max_opset}", "postprocess.masks=image")
    assert case.compiled.proto.opset_import[0].version == release.max_opset
    onnx.checker.check_model(case.compiled.proto, full_check=True)
    case.matches(backend="openvino" if release.target == "openvino" else "onnxruntime")
    if "tensorrt" in release.target:
        testing.assert_builds(case.compiled, "tensorrt_rtx")


@pytest.mark.parametrize("opset", range(18, 28))
@pytest.mark.wide(keep="18|23")
def test_each_opset_between(opset):
    Case(
        "fcos", "export.target=onnxruntime", "export.version=1.32", f"export.opset={opset}"
    ).matches()


@pytest.mark.parametrize(
    ("family", "target", "forbidden"),
    [
        ("mask", "portable", {"Resize", "Pad", "Softmax", "Gemm", "Relu", "Sigmoid", "Abs"}),
        ("fcos", "onnxruntime", {"Loop", "InstanceNormalization"}),
    ],
)
def test_forbidden_ops_are_lowered_around(family, target, forbidden):
    assert forbidden <= Case(family, f"export.target={target}").ops
    case = Case(family, f"export.target={target}", f"export.forbid=[{','.join(forbidden)}]")
    case.matches()
    assert not forbidden & case.ops


def test_only_the_cpus_get_loops():
    looping = [
        name for name in WHOLE_TARGETS if "Loop" in Case("retina", f"export.target={name}").ops
    ]
    assert looping == ["onnxruntime", "openvino"]
