import copy

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from PIL import Image

from detc.compiler import SpecError, testing
from detc.compiler.driver.pipeline import lower_to_calls
from detc.compiler.passes.sparing import layers_of
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.runtime import Limit
from support import zoo
from support.cases import DEMO_PICTURES, Case, demo, shared
from support.labels import write_dataset
from support.pictures import picture
from support.yolos import yolo

pytestmark = pytest.mark.slow

FP16 = "export.precision=fp16"
INT8 = ("export.precision=int8", f"export.calibration={DEMO_PICTURES}")
HALF = ir.DataType.FLOAT16


def nodes(case):
    return list(ir.from_proto(case.compiled.proto).graph.all_nodes())


@pytest.mark.parametrize("family", zoo.FAMILIES)
def test_fp16_is_for_learned_layers_and_features_alone(family):
    found = nodes(shared(family, FP16))
    assert {n.outputs[0].dtype for n in found if n.op_type in ("Conv", "Gemm")} == {HALF}
    steps = {n.name.partition("/")[0] for n in found if n.outputs[0].dtype == HALF}
    assert all(step.startswith("model.") or step == "postprocess.masks" for step in steps)


def test_group_norm_keeps_its_statistics_in_fp32():
    """Activations of 300 square to more than fp16 holds."""
    model = copy.deepcopy(zoo.model("fcos"))
    model.head.classification_head.conv[0].weight.data *= 300
    Case(model, FP16).matches()  # here the norm is written out
    case = Case(model, FP16, "export.target=cuda")
    case.matches()
    norms = [n for n in nodes(case) if n.op_type == "InstanceNormalization"]
    assert norms and all(n.inputs[0].dtype == ir.DataType.FLOAT for n in norms)


@pytest.mark.parametrize("family", ["faster", "fcos"])
def test_coordinates_above_2048_keep_their_fractions(family):
    """There, fp16 holds only even numbers."""
    settings = [
        "input.height=32",
        "input.width=4200",
        "preprocess.resize=off",
        "verify.box_tolerance=0.25",
    ]
    case = Case(family, FP16, *settings)
    wide = np.full((32, 4200, 3), 128, np.uint8)
    wide[:, 2100:] = np.tile(picture(0, 32, 100), (1, 21, 1)) + picture(1, 32, 2100) // 16
    case.matches([wide])
    assert (case.detector([wide])[0].boxes[:, 0] > 2048).sum() >= 10


def test_verifying_on_a_cpu_rounds_as_a_gpu_would():
    case = shared("retina", FP16)
    features = ModelUnderTest(case.stored, None).taps({"images": picture(0)[None]})["features.0"]
    assert features.any() and (features == features.astype(np.float16)).all()
    assert "rounding" in str(case.matches())


def test_an_overflow_in_fp16_is_flagged():
    model = copy.deepcopy(zoo.model("retina"))
    with torch.no_grad():
        for layer in model.backbone.fpn.inner_blocks:
            layer[0].weight *= 3e4
        for layer in model.backbone.fpn.layer_blocks:
            layer[0].weight /= 3e4
    Case(model).matches()
    report = Case(model, FP16).verify()
    assert report.verdict == "failed" and report.limits_hit & Limit.NON_FINITE


@pytest.mark.parametrize(
    "settings",
    [(FP16,), (*INT8, "export.target=onnxruntime"), INT8],
    ids=["fp16", "int8 unsigned", "int8 symmetric"],
)
def test_the_trained_demo_keeps_its_detections(settings, tmp_path):
    labels = write_dataset(tmp_path)
    report = demo(*settings).verify(tmp_path, annotations=labels)
    assert report.matched >= 0.9 * report.detections > 20 and report.ap["box"].compiled > 50


def test_int8_for_tensorrt_is_symmetric_spares_the_ends_and_builds():
    case = demo(*INT8)
    testing.assert_builds(case.compiled, "tensorrt_rtx")
    pairs = [n for n in nodes(case) if n.op_type.endswith("uantizeLinear")]
    assert all(n.name.startswith("model.") for n in pairs)
    assert {(n.inputs[2].dtype.name, n.inputs[2].const_value.numpy().any()) for n in pairs} == {
        ("INT8", False)
    }
    products = [n for n in nodes(case) if n.op_type in ("Conv", "Gemm")]
    in_float = [n.name.partition("/")[0] for n in products if n.inputs[1].producer() is None]
    assert in_float == [*["model.backbone"] * 3, *["model.rpn_head"] * 8, *["model.box_head"] * 2]
    assert len(case.stored.data) < 0.7 * len(demo().stored.data)
    assert str(DEMO_PICTURES).encode() not in case.stored.data


def test_the_early_layers_are_quantised_on_request():
    def float_convolutions(case):
        return sum(n.op_type == "Conv" and n.inputs[1].producer() is None for n in nodes(case))

    careful, bold = demo(*INT8), demo(*INT8, "export.early_layers=int8")
    assert float_convolutions(bold) < float_convolutions(careful)
    report = bold.verify(DEMO_PICTURES)
    assert report.matched >= 0.9 * report.detections > 20


def test_int8_for_a_dense_head(tmp_path):
    for seed in range(4):
        Image.fromarray(picture(seed)).save(tmp_path / f"{seed}.png")
    case = Case("fcos", INT8[0], f"export.calibration={tmp_path}", "input.batch=3")
    assert case.sound(case.pictures(18)) and "QuantizeLinear" in case.ops


def test_calibration_needs_readable_pictures(tmp_path):
    with pytest.raises(SpecError, match="holds no pictures"):
        _ = Case("fcos", INT8[0], f"export.calibration={tmp_path}").compiled


def test_a_torch_layer_is_named_by_its_parts_class_and_its_path():
    names = set(layers_of(lower_to_calls(demo().program)))
    assert {"BackboneWithFPN.body.stem.0", "RPNHead.cls_logits", "TwoMLPHead.fc6"} <= names


def weights_in(case, dtype):
    graph = case.compiled.proto.graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    return sum(types.get(node.input[1]) == dtype for node in graph.node if node.op_type == "Conv")


@pytest.mark.slow
def test_bf16_narrows_the_layers_and_leaves_the_boxes_exact():
    case = yolo("v8", "export.precision=bf16", "export.target=openvino")
    assert weights_in(case, onnx.TensorProto.BFLOAT16) > 50
    simulated, run = (
        case.matches(case.pictures(4)),
        case.matches(case.pictures(4), backend="openvino"),
    )
    assert "bf16 rounding was simulated" in str(simulated) and simulated.worst.score > 1e-3
    assert (
        simulated.limits_hit == run.limits_hit == case.detector(case.pictures(1))[0].limits_hit == 0
    )


@pytest.mark.slow
def test_bf16_builds_in_tensorrt_rtx_and_is_refused_elsewhere():
    case = yolo(
        "v8", "export.precision=bf16", "export.target=tensorrt_rtx", "postprocess.nms.rounds=2"
    )
    testing.assert_builds(case.compiled, "tensorrt_rtx")
    with pytest.raises(SpecError, match="has no bf16 convolutions"):
        _ = yolo("v8", "export.precision=bf16").program


@pytest.mark.slow
def test_keep_float_spares_the_layers_that_it_names():
    every, spared = (
        yolo("v8", "export.precision=fp16", *own)
        for own in ([], ['export.keep_float=["/model.22/cv3.*"]'])
    )
    assert (
        weights_in(spared, onnx.TensorProto.FLOAT) == weights_in(every, onnx.TensorProto.FLOAT) + 9
    )
    assert spared.verify(compiled=every.compiled).verdict == "failed"
    with pytest.raises(SpecError, match="no layer is named `head`"):
        _ = yolo("v8", 'export.keep_float=["head"]').compiled


@pytest.mark.slow
def test_a_torch_layer_goes_by_its_modules_name():
    assert "cls_logits" in " ".join(layers_of(lower_to_calls(demo().program)))
