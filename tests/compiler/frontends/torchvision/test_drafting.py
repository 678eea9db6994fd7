from typing import get_args

import pytest
import torch
from PIL import Image
from torch.distributed import checkpoint as distributed
from torchvision import models
from torchvision.models.detection.anchor_utils import AnchorGenerator

from detc.compiler.driver.job import Job
from detc.compiler.frontends.torchvision.loading import builders, identify
from detc.compiler.spec.schema import Architecture
from support import zoo
from support.calibration import calibrated
from support.cases import Case
from support.commands import detc

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 3}


@pytest.mark.parametrize("architecture", get_args(Architecture))
def test_names_and_shapes_tell_the_builder(architecture):
    with torch.device("cpu" if "ssd" in architecture else "meta"):
        state = models.get_model(architecture, **UNTRAINED).state_dict()
    assert identify.architecture(state) == architecture.replace("_320_", "_")
    assert identify.class_count(state) == 3


def test_writes_a_full_spec_that_compiles_and_matches(here):
    model = calibrated(
        lambda: models.get_model("fasterrcnn_mobilenet_v3_large_320_fpn", **UNTRAINED)
    )
    torch.save({"model": model.state_dict(), "epoch": 9}, "parts.pth")
    detc("init", "parts.pth", "-o", "specs/parts.det", "--height", 75, "--width", 100)
    text = (here / "specs" / "parts.det").read_text()
    for line in ('weights = "../parts.pth"', "classes = 3", "nms(iou = 0.5,", "_320_fpn has the"):
        assert line in text
    assert text.count("CHECK:") == 9
    small = ["preprocess.resize.min=320", "preprocess.resize.max=640", "proposals.top=150"]
    case = Case(None, *small, "proposals.limit=150", text=f'extend "{here}/specs/parts.det"')
    Case(model).matches(compiled=case.compiled, images=case.pictures())


def test_guesses_are_marked_and_fit_the_weights(here):
    anchors = AnchorGenerator(((32, 48),) * 5, ((0.5, 1, 2),) * 5)
    model = models.get_model("fasterrcnn_resnet50_fpn", rpn_anchor_generator=anchors, **UNTRAINED)
    model.backbone.body.conv1 = torch.nn.Conv2d(4, 64, 7, 2, 3, bias=False)
    torch.save({k: v for k, v in model.state_dict().items() if "tracked" not in k}, "rgbd.pt")
    detc("init", "rgbd.pt")
    text = (here / "rgbd.det").read_text()
    assert "# norm_eps = 0" in text and text.count("CHECK: a guess") == 2
    assert Job("rgbd.det", overrides=["model.norm_eps=0"]).translation.program.input.channels == 4


def test_a_whole_model_needs_the_flag_and_then_brings_its_settings(here):
    torch.save(zoo.model("retina"), "whole.pt")
    assert "--trust-pickle" in detc("init", "whole.pt", status=2).err
    detc("init", "whole.pt", "--trust-pickle")
    assert "resize(min = 90, max = 130)" in (here / "whole.det").read_text()
    detc("compile", "whole.det")


def test_an_own_backbone_is_sent_to_a_factory(here):
    torch.save(zoo.model("retina").state_dict(), "own.pt")
    assert "factory" in detc("init", "own.pt", status=2).err
    assert not (here / "own.det").exists()


def test_never_replaces_a_spec(here):
    (here / "own.det").write_text("mine")
    assert "exists already" in detc("init", "own.pt", status=2).err
    assert (here / "own.det").read_text() == "mine"


def test_a_retinanet_with_the_other_versions_head_is_still_itself():
    with torch.device("meta"):
        model = models.get_model("retinanet_resnet50_fpn", **UNTRAINED)
        v2 = models.get_model("retinanet_resnet50_fpn_v2", **UNTRAINED)
        model.head.classification_head = v2.head.classification_head
        state = model.state_dict()
        assert identify.architecture(state) == "retinanet_resnet50_fpn"
        rebuilt = builders.shaped_like("retinanet_resnet50_fpn", state)
    assert repr(rebuilt.head) == repr(model.head)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("name", ["run", "run/__0_0.distcp", "run/.metadata"])
def test_a_distributed_checkpoint_is_named(name):
    distributed.save(zoo.model("retina").state_dict(), checkpoint_id="run")
    assert "dcp_to_torch" in detc("init", name, "-o", "a.det", status=2).err


def test_the_size_and_the_classes_come_from_the_users_files(here):
    torch.save(zoo.model("retina"), "whole.pt")
    (here / "names.txt").write_text("a\nb\nc\nd\ne\n")
    (here / "in").mkdir()

    def drafted(name, size):
        Image.new("RGB", size).save(f"in/{name}.jpg")
        given = ["--trust-pickle", "--images", "in", "--classes", "names.txt"]
        detc("init", "whole.pt", "-o", f"{name}.det", *given)
        return Job(f"{name}.det").translation.program

    assert drafted("one", (100, 75)).input.shape == (1, 75, 100, 3)
    mixed = drafted("two", (60, 90))
    assert mixed.input.any_size and mixed.input.shape == (1, 90, 100, 3)
    assert mixed.class_names == tuple("abcde")
