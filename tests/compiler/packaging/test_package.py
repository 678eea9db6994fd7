import configparser

import numpy as np
import onnxruntime
import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from detc.compiler import testing
from detc.runtime import DetcError, Detector
from detc.runtime.model import stored
from support.cases import DEMO_PICTURES, Case, demo, shared
from support.commands import detc

pytestmark = pytest.mark.usefixtures("here")
ODD_NAMES = ["[property]", 'a "b" = {c}', "螺母", "#d", "$(e)"]
NAMED = "model.classes=[" + ",".join(f"'{name}'" for name in ODD_NAMES) + "]"
TYPES = {
    "tensor(uint8)": schema.TYPE_UINT8,
    "tensor(int32)": schema.TYPE_INT32,
    "tensor(float)": schema.TYPE_FP32,
}


def triton_config(folder):
    return text_format.Parse((folder / "config.pbtxt").read_text(), schema.ModelConfig())


def test_tritons_config_states_the_models_real_tensors(here):
    case = Case(
        "mask",
        NAMED,
        "input.max_height=75",
        "input.max_width=100",
        "input.batch=2",
        "postprocess.masks.threshold=0.5",
    )
    case.compiled.save('my "parts".onnx')
    detc("package", 'my "parts".onnx', "--for", "triton", "-o", "models")
    (folder,) = (here / "models").iterdir()
    config = triton_config(folder)
    session = onnxruntime.InferenceSession(folder / "1" / "model.onnx")
    assert (config.name, config.platform, config.max_batch_size) == (
        folder.name,
        "onnxruntime_onnx",
        0,
    )
    for stated, real in (
        (config.input, session.get_inputs()),
        (config.output, session.get_outputs()),
    ):
        assert [(t.name, t.data_type, t.dims) for t in stated] == [
            (t.name, TYPES[t.type], t.shape) for t in real
        ]
    assert (folder / "labels.txt").read_text().splitlines() == ODD_NAMES


def test_triton_takes_a_tensorrt_engine_but_not_an_rtx_one(here):
    detc("build", shared("ssd").path, "-o", "rtx.engine")
    assert (
        "not TensorRT-RTX's"
        in detc("package", "rtx.engine", "--for", "triton", "-o", "m", status=2).err
    )
    # Only its bytes are copied, so the same engine can stand in for the other library's.
    engine = stored.read_model("rtx.engine")
    stored.write_engine(
        "parts.engine", stored.StoredModel(engine.data, engine.metadata, "tensorrt")
    )
    detc("package", "parts.engine", "--for", "triton", "-o", "m")
    assert triton_config(here / "m" / "parts").platform == "tensorrt_plan"
    assert (here / "m" / "parts" / "1" / "model.plan").read_bytes() == engine.data


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["input.color=bgr", "input.range=255", "input.layout=nhwc"],
        ["input.dtype=uint8", "input.layout=nhwc"],  # as `init` writes it
    ],
)
def test_deepstreams_config_feeds_the_model_what_it_wants(settings, here):
    """Does what nvinfer and its parser do, from the package's files alone."""
    case = Case("retina", NAMED, "export.outputs=deepstream", *settings)
    assert "no `limits_hit`" in detc("package", case.path, "--for", "deepstream", "-o", "ds").err
    (ini := configparser.ConfigParser()).read("ds/config_infer.txt")
    config, (pixels,) = ini["property"], case.pictures(1)
    frame = pixels[..., ::-1] if config.getint("model-color-format") == 1 else pixels
    frame = frame if config.getint("network-input-order") == 1 else frame.transpose(2, 0, 1)
    assert config["infer-dims"] == "3;75;100"
    images = np.float32(frame[None] * config.getfloat("net-scale-factor"))
    session = onnxruntime.InferenceSession(here / "ds" / config["onnx-file"])
    count, boxes, scores, classes = (tensor[0] for tensor in session.run(None, {"images": images}))
    assert (count.dtype, classes.dtype) == (np.int32, np.float32)

    (found,) = case.detector([pixels])
    names = (here / "ds" / config["labelfile-path"]).read_text().splitlines()
    assert [names[int(label)] for label in classes[: count[0]]] == found.names != []
    np.testing.assert_allclose(np.c_[boxes, scores], np.c_[found.boxes, found.scores], atol=1e-3)
    assert (config.getint("num-detected-classes"), config.getint("cluster-mode")) == (5, 4)
    with pytest.raises(DetcError, match="use the original"):
        Detector("ds/model.onnx")


@pytest.mark.parametrize(("family", "keeps_shape"), [("retina", 1), ("ssd", 0)])
def test_deepstream_fits_frames_as_the_model_was_trained(family, keeps_shape, here):
    case = Case(family, "export.outputs=deepstream")
    detc("package", case.path, "--for", "deepstream", "-o", "ds")
    lines = (here / "ds" / "config_infer.txt").read_text().splitlines()
    assert {f"maintain-aspect-ratio={keeps_shape}", "scaling-filter=1"} <= set(lines)


def test_deepstream_builds_int8_strongly_typed_and_keeps_its_engine(here):
    settings = ["export.precision=int8", f"export.calibration={DEMO_PICTURES}"]
    given = ["--for", "deepstream", "-o", "ds", "--force"]
    case = Case("retina", "export.outputs=deepstream", "input.dtype=uint8", *settings)
    detc("package", case.path, *given)
    testing.assert_builds("ds/model.onnx", "tensorrt_rtx")
    (ini := configparser.ConfigParser()).read("ds/config_infer.txt")
    assert (ini["property"]["network-mode"], ini["property"]["strongly-typed"]) == ("0", "1")
    (engine := here / "ds" / ini["property"]["model-engine-file"]).touch()
    detc("package", case.path, *given)
    assert engine.name == "model.onnx_b1_gpu0_fp32.engine" and engine.exists()
    detc("package", shared("ssd", "export.outputs=deepstream").path, *given)
    assert not engine.exists()


def test_tritons_config_keeps_detcs_guards(here):
    case = shared("retina", "export.precision=int8", f"export.calibration={DEMO_PICTURES}")
    detc("package", case.path, "--for", "triton", "-o", "m")
    guards = triton_config(here / "m" / "case").optimization
    (cuda,) = guards.execution_accelerators.gpu_execution_accelerator
    assert (cuda.name, dict(cuda.parameters), guards.graph.level) == ("cuda", {"use_tf32": "0"}, -1)
    given = ["--for", "triton", "--batching", "-o", "m"]
    assert "this one is 1" in detc("package", case.path, *given, status=2).err


def test_what_deepstream_cannot_take_is_refused(here):
    given = ["--for", "deepstream", "-o", "ds"]
    assert "outputs = deepstream" in detc("package", demo().path, *given, status=2).err
    case = Case("retina", "export.outputs=deepstream", 'model.classes=["a;b",c,d,e,f]')
    assert "rename the class" in detc("package", case.path, *given, status=2).err
    case = Case("retina", "export.outputs=deepstream", "input.batch=2")
    assert "part-filled batches" in detc("package", case.path, *given, status=2).err
    assert not (here / "ds").exists()


def test_an_edited_file_is_replaced_only_by_force(here):
    given = ["package", demo().path, "--for", "triton", "-o", "m"]
    detc(*given)
    detc(*given)
    (config := here / "m" / "case" / "config.pbtxt").write_text("tuned")
    assert "--force" in detc(*given, status=2).err and config.read_text() == "tuned"
    detc(*given, "--force")
    assert triton_config(config.parent).name == "case"
