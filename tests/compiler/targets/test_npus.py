"""Models for Qualcomm's and Rockchip's NPUs, on their simulators."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn

from detc.compiler import testing
from detc.compiler.analysis.products import share_in_int8
from detc.compiler.common.errors import SpecError, TargetError
from detc.runtime import DetcError, DetcWarning, Detector
from detc.runtime.runners.npu import rockchip, rockchip_toolkit
from detc.runtime.runners.ort import CpuRunner
from support.cases import Case, demo, shared
from support.commands import detc
from support.npus import settings_for, simulated
from support.pictures import picture
from support.yolos import yolo

pytestmark = pytest.mark.usefixtures("here")
targets = pytest.mark.parametrize("target", ["qnn", "rknn"])

FRAME = (32, 48)
SPEC = """
model { onnx = "net.onnx" classes = 2 }
input { height = 32 width = 48 }
head {
  grid(strides = [8])
  boxes(0, center = (cell + 0.5 + 0.1 * xy) * stride, size = (1 + 0.05 * wh) * stride)
  scores(1, function = sigmoid)
}
postprocess { threshold(0.3) nms(iou = 0.9) limit(50) }
verify { images = "photos" description = trusted }
"""


class Small(nn.Module):
    """An int8 layer and a float one read the same tensor, which Rockchip's compiler gets wrong."""

    def __init__(self, activation):
        super().__init__()
        self.stem, self.activation = nn.Conv2d(3, 16, 4, 4), activation
        self.shared, self.wide = nn.Conv2d(16, 16, 3, 2, 1), nn.Conv2d(16, 16, 3, 1, 1)
        self.narrow, self.last = nn.Conv2d(16, 16, 3, 1, 1, groups=16), nn.Conv2d(16, 6, 3, 1, 1)
        for layer in (self.stem, self.shared, self.wide, self.last):
            nn.init.orthogonal_(layer.weight)

    def forward(self, pixels):
        features = self.shared(self.activation(self.stem(pixels - 0.5)))
        rows = self.last(self.wide(features) + self.narrow(features)).flatten(2).transpose(1, 2)
        return rows[..., :4], 3 * rows[..., 4:] + 1


def write_small(*settings, activation=None, pictures=12):
    torch.manual_seed(0)
    network = Small(activation or nn.SiLU())
    torch.onnx.export(network, (torch.zeros(1, 3, *FRAME),), "net.onnx", dynamo=False)
    Path("photos").mkdir(exist_ok=True)
    for seed in range(pictures):
        Image.fromarray(picture(seed, *FRAME)).save(f"photos/{seed}.png")
    keys = (each.removeprefix("export.").split("=") for each in settings)
    export = "\n".join(
        f'{k} = "{v}"' if k in ("chip", "calibration") else f"{k} = {v}" for k, v in keys
    )
    Path("m.det").write_text(f"{SPEC}export {{\n{export}\n}}\n")


@pytest.mark.slow
@targets
def test_a_built_folder_runs_and_verifies_on_the_simulator(target):
    write_small(*simulated(target, "int8"), "export.calibration=photos")
    assert f"legal for {target}" in detc("compile", "m.det").out
    assert "of its multiplications are int8" in detc("build", "m.onnx").out
    assert {"before.onnx", "network.onnx", "after.onnx", "metadata.json"} < {
        path.name for path in Path("m.npu").iterdir()
    }
    report = detc("verify", "m.det", "--model", "m.npu", "--simulate", "--json").json
    assert (report["verdict"], report["backend"], report["simulated"]) == ("faithful", target, True)
    assert report["matched"] > 200
    with pytest.warns(DetcWarning, match=f"{target}'s simulator"):
        (ours,) = Detector("m.npu", simulate=True)(["photos/0.png"])
    (on_the_cpu,) = Detector("m.onnx")(["photos/0.png"])
    np.testing.assert_allclose(ours.scores[:10], on_the_cpu.scores[:10], atol=0.02)

    with pytest.raises(DetcError, match=r"no NPU of .* pass `--simulate`"):
        Detector("m.npu")
    assert (
        "Triton has no backend"
        in detc("package", "m.npu", "--for", "triton", "-o", "t", status=2).err
    )
    Path("m.npu/after.onnx").write_bytes(b"")
    assert "after.onnx is cut short" in detc("run", "m.npu", "photos", status=2).err
    assert "may hold your own work" in detc("build", "m.onnx", status=2).err


@pytest.mark.slow
@pytest.mark.wide
@targets
def test_a_batch_of_a_network_that_takes_one_picture(target):
    write_small(*simulated(target), pictures=4)
    said = detc("compile", "m.det", "--set", "input.batch=2", "--verify", "--simulate").out
    assert "faithful" in said


@pytest.mark.slow
def test_the_emulator_prints_nothing_into_json_and_gives_no_times():
    write_small(*simulated("qnn"))
    detc("compile", "m.det")
    command = [Path(sys.executable).with_name("detc"), "run", "m.onnx", "photos/0.png"]
    done = subprocess.run([*command, "--simulate", "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)[0]["detections"] and b"qnn's simulator" in done.stderr
    figures = detc("bench", "m.onnx", "--simulate", "--json").json
    assert figures.keys() == {"backend", "batch", "detections", "simulated"}


@pytest.mark.slow
def test_tuning_starts_from_fp16_and_says_that_it_simulated():
    write_small(*simulated("qnn"), pictures=40)
    assert "pass `--simulate`" in detc("tune", "m.det", status=2).err
    out = detc("tune", "m.det", "--simulate").out
    assert "It ran on qnn's simulator" in out and "with int8" in out, out


@pytest.mark.slow
@targets
@pytest.mark.parametrize("family", ["ssd", "ssdlite", "retina", "fcos", "v8", "11", "segment"])
@pytest.mark.wide(keep="ssdlite-qnn|fcos-rknn")
def test_a_detector_of_one_network_matches_in_fp16(target, family):
    make = shared if family in ("ssd", "ssdlite", "retina", "fcos") else yolo
    case = make(family, *simulated(target))
    testing.assert_static(case.compiled)
    testing.assert_legal(case.compiled)
    report = case.matches(case.pictures(4), simulate=True)
    assert f"on {target}'s simulator, in fp16" in str(report)


def test_a_cpu_runs_it_too_and_says_what_that_cannot_show():
    write_small(*settings_for("rknn"))
    assert "an NPU rounds in its own way" in detc("verify", "m.det").out


class Swirl(nn.Module):
    def forward(self, x):
        return x.cos()


def test_a_layer_that_the_npu_lacks_is_named_when_compiling():
    write_small(*settings_for("rknn"), activation=Swirl())
    said = detc("compile", "m.det", status=1).err
    assert "at its layer `/activation/Cos`: has no Cos" in said


@pytest.mark.slow
@targets
@pytest.mark.wide(keep="qnn")
def test_a_pool_that_an_npu_would_get_wrong_becomes_a_convolution(target):
    write_small(*simulated(target), activation=nn.AvgPool2d(3, 1, 1, count_include_pad=False))
    assert "faithful" in detc("verify", "m.det", "--simulate").out


def test_two_networks_are_refused():
    with pytest.raises(TargetError, match="one network, and an R-CNN is two"):
        _ = demo(*settings_for("qnn")).compiled
    with pytest.raises(SpecError, match="one network, and a stage is a second"):
        _ = Case(None, *settings_for("rknn"), text=f'extend "{METALS}"').compiled


METALS = (Path(__file__).parents[3] / "specs" / "metals.det").as_posix()


@pytest.mark.parametrize(
    ("export", "words"),
    [
        ("target=qnn precision=fp16", 'needs a `chip`|add one of "SM8450"'),
        ("target=rknn precision=fp16 chip=RK3588", 'write it as "rk3588"'),
        ("target=rknn precision=fp16 chip=rv1106", "no such chip|those with fp16"),
        ("target=rknn chip=rk3588", "rknn has no fp32"),
        ("target=qnn chip=SM8650 precision=bf16", "has no bf16"),
        ('target=qnn chip=SM8650 precision=fp16 keep_float=["*"]', "no fp32 to keep layers in"),
        ("target=cuda chip=rk3588", "cuda takes no `chip`"),
    ],
)
def test_what_a_spec_must_say(export, words):
    write_small(pictures=0)
    settings = [word for each in export.split() for word in ("--set", f"export.{each}")]
    said = detc("check", "m.det", *settings, status=2).err
    assert all(each in said for each in words.split("|")), said


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ([], {"simulate": True}, "only an NPU is simulated"),
        ([], {"backend": "qnn"}, "compile it with `target = qnn`$"),
        (settings_for("rknn"), {"backend": "qnn"}, "compiled for rknn"),
        (settings_for("rknn"), {"backend": "rknn"}, "no NPU of Rockchip's"),
    ],
)
def test_no_backend_stands_in_unasked(settings, options, words):
    with pytest.raises(DetcError, match=words):
        Detector(shared("ssd", *settings).path, **options)


def test_a_python_without_the_toolkit_is_named():
    path = shared("ssd", *settings_for("rknn")).path
    said = detc("build", path, "--python", sys.executable, status=2).err
    assert f"toolkit does not load in {sys.executable}: No module named 'rknn'" in said
    assert "cannot start nowhere" in detc("build", path, "--python", "nowhere", status=2).err


def test_a_board_is_called_as_rockchips_lite_runtime_documents(monkeypatch):
    """With the CPU in place of the NPU. It is no run on a board."""
    case, calls = shared("ssd", *settings_for("rknn")), []
    network = CpuRunner(case.stored.parts().network)

    class RKNNLite:
        def load_rknn(self, path):
            calls.append(Path(path).read_bytes())
            return 0

        def init_runtime(self):
            return 0

        def inference(self, inputs, data_type=None, data_format=None):
            calls.append((inputs[0].dtype.name, data_type, data_format))
            return list(network.run({"canvas": inputs[0].transpose(0, 3, 1, 2)}).values())

        def release(self):
            pass

    monkeypatch.setitem(sys.modules, "rknnlite.api", SimpleNamespace(RKNNLite=RKNNLite))
    monkeypatch.setattr(rockchip, "has_a_device", lambda: True)
    monkeypatch.setattr(rockchip, "build", lambda *_: b"built")
    detc("build", case.path, "-o", "m.npu")
    monkeypatch.delattr(rockchip, "build")
    (ours,), (theirs,) = (each(case.pictures(1)) for each in (Detector("m.npu"), case.detector))
    assert calls == [b"built", ("float32", "float32", "nhwc")] and len(theirs)
    np.testing.assert_allclose(ours.scores[:5], theirs.scores[:5], atol=0.01)


@pytest.mark.slow
def test_int8_weights_that_rockchip_would_take_for_floats_are_caught():
    """Such are those of a model for the other NPU, whose readers are not separated."""
    write_small(*settings_for("qnn", "int8"), "export.calibration=photos", activation=nn.ReLU())
    simulated("rknn")
    detc("compile", "m.det")
    detc("package", "m.onnx", "--for", "parts", "-o", "parts")
    assert 0.3 < share_in_int8(onnx.load("parts/network.onnx")) < 0.9
    with pytest.raises(DetcError, match=r"wrongly, in float|Invalid w_par"):
        rockchip_toolkit.Toolkit(Path("parts/network.onnx").read_bytes(), "rk3588", None)
