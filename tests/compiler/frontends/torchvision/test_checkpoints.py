"""Checkpoints as training scripts save them."""

import argparse
import re
import zipfile
from pathlib import Path
from unittest import mock

import huggingface_hub.constants
import huggingface_hub.errors
import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from torchvision import models

from detc.compiler import SpecError
from detc.compiler.driver.job import Job
from detc.compiler.frontends.pytorch.weights import weights_hash
from detc.compiler.frontends.torchvision.loading import builders
from detc.runtime import DetcWarning
from support import zoo
from support.calibration import calibrated
from support.cases import Case
from support.commands import detc

pytestmark = pytest.mark.slow

SIZE = "input { height = 75 width = 100 }\n"
FACTORY = 'model { factory = "support.zoo:mask" }\n' + SIZE


def state():
    return dict(zoo.model("mask").state_dict())


def prefixed(prefix):
    return {prefix + name: tensor for name, tensor in state().items()}


def zeros():
    return {name: torch.zeros_like(tensor) for name, tensor in state().items()}


def load(weights, *settings, text=FACTORY):
    case = Case(None, text=text)
    return Job(case.spec, overrides=[f"model.weights={weights}", *settings]).translation


def stock(architecture, **options):
    return models.get_model(architecture, weights=None, weights_backbone=None, **options)


def named(architecture):
    return f"model {{ architecture = {architecture} }}\n{SIZE}"


def save_training_run(path):
    optimizer = torch.optim.SGD(model := list(zoo.mask().parameters()), momentum=0.9)
    for parameter in model:
        parameter.grad = torch.ones_like(parameter)
    optimizer.step()
    extras = {"args": argparse.Namespace(data=Path("data")), "best": np.float64(0.4)}
    torch.save(
        {"net": state(), "optimizer": optimizer.state_dict(), "loss": torch.ones(()), **extras},
        path,
    )


def save_from_cuda(path):
    torch.save(state(), path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            moved = data.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:1")
            assert (moved != data) == name.endswith("data.pkl")
            archive.writestr(name, moved)


def save_with_old_names(path):
    def old(name):
        name = re.sub(r"(fpn\.\w+\.\d)\.0\.", r"\1.", name).replace("conv.0.0.", "conv.")
        return name.replace("mask_head.0.0.", "mask_head.mask_fcn1.")

    renamed = {old(name): tensor for name, tensor in state().items()}
    assert len(renamed.keys() - state().keys()) == 12
    torch.save(renamed, path)


SAVERS = {
    "bare": lambda path: torch.save(state(), path),
    "before torch 1.6": lambda path: torch.save(
        state(), path, _use_new_zipfile_serialization=False
    ),
    "training run": save_training_run,
    "lightning": lambda path: torch.save(
        {"state_dict": prefixed("model."), "pytorch-lightning_version": "2.5", "epoch": 3}, path
    ),
    "prefixes": lambda path: torch.save(
        {"a": {"b": prefixed("module._orig_mod.model.module.")}}, path
    ),
    "old names": save_with_old_names,
    "cuda": save_from_cuda,
    "safetensors": lambda path: safetensors.torch.save_file(state(), path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_form(name, tmp_path):
    SAVERS[name](path := tmp_path / "weights.anything")
    Case(None, f"model.weights={path}", text=FACTORY).matches()
    assert load(path).weights_sha256 == weights_hash(zoo.model("mask"))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.wide(keep="dtype0")
def test_half_precision_weights(dtype, tmp_path):
    rounded = zoo.make("mask").to(dtype)
    torch.save(rounded.state_dict(), path := tmp_path / "half.pt")
    Case(None, f"model.weights={path}", text=FACTORY).matches()
    assert load(path).weights_sha256 == weights_hash(rounded.float())


def test_a_hub_file_from_the_hubs_cache(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--parts", "a" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    (folder := repository / "snapshots" / commit / "best").mkdir(parents=True)
    torch.save(state(), folder / "model.pth")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    Case(None, "model.weights=hf://owner/parts/best/model.pth", text=FACTORY).matches()
    with pytest.raises(SpecError, match=r"cannot fetch other\.pth from owner/parts"):
        load("hf://owner/parts/other.pth")
    whole = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    torch.save(whole.state_dict(), folder / "ssd.pth")
    detc("init", "hf://owner/parts/best/ssd.pth", "-o", tmp_path / "a.det")
    assert f'"hf://owner/parts@{commit}/best/ssd.pth"' in (tmp_path / "a.det").read_text()


def test_averaged_weights_are_a_choice(tmp_path):
    torch.save({"model_ema": state(), "model": zeros()}, path := tmp_path / "both.pt")
    with pytest.warns(DetcWarning, match='weights_key = "model_ema"'):
        assert load(path).weights_sha256 != weights_hash(zoo.model("mask"))
    chosen = load(path, "model.weights_key=model_ema")
    assert chosen.weights_sha256 == weights_hash(zoo.model("mask"))


def test_two_models_are_never_guessed_between(tmp_path):
    torch.save({"best": state(), "last": zeros()}, path := tmp_path / "both.pt")
    with pytest.raises(SpecError, match='set `weights_key` to "best" or "last"'):
        load(path)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_none_of_a_files_code(tmp_path):
    torch.save({"model": state(), "extra": Touch(tmp_path / "ran")}, path := tmp_path / "w.pt")
    assert load(path).weights_sha256 == weights_hash(zoo.model("mask"))
    assert not (tmp_path / "ran").exists()


def test_a_whole_pickled_model_needs_trust(tmp_path):
    torch.save(zoo.model("mask"), path := tmp_path / "whole.pt")
    with pytest.raises(SpecError, match=r"(?s)whole pickled .*MaskRCNN.*trust_pickle = true"):
        load(path)
    Case(None, f"model.weights={path}", "model.trust_pickle=true").matches()


def truncated(path):
    torch.save(state(), path)
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("save", "words"),
    [
        (lambda path: torch.jit.script(torch.nn.ReLU()).save(path), "is a TorchScript archive"),
        (truncated, "damaged or cut short"),
        (lambda path: path.write_text("version https://git-lfs"), "git lfs pull"),
        (lambda path: path.write_bytes(b""), "neither a torch checkpoint nor"),
        (lambda path: torch.save({"fc.weight": torch.ones(1)}, path), "no torchvision detector"),
        (lambda path: torch.save(zoo.faster().state_dict(), path), "lacks `roi_heads.mask_head"),
        (lambda path: torch.save(zoo.mask(9).state_dict(), path), r"is \[9, 24\] in the file"),
    ],
)
def test_a_bad_file_gets_a_short_message(save, words, tmp_path):
    save(path := tmp_path / "w.pt")
    with pytest.raises(SpecError, match=words) as raised:
        load(path)
    assert len(str(raised.value).splitlines()) == 5


def test_weights_of_another_builder_name_it(tmp_path):
    torch.save(stock("ssdlite320_mobilenet_v3_large").state_dict(), path := tmp_path / "w.pt")
    with pytest.raises(SpecError, match="look like those of `ssdlite320_mobilenet_v3_large`"):
        load(path, text=named("fasterrcnn_mobilenet_v3_large_fpn"))


@pytest.mark.wide
def test_ssdlite_with_the_wide_tail(tmp_path, monkeypatch):
    """torchvision builds it when it starts from ImageNet weights, here stood in for."""
    imagenet = models.MobileNet_V3_Large_Weights
    monkeypatch.setattr(
        imagenet, "get_state_dict", lambda *_, **__: models.mobilenet_v3_large().state_dict()
    )
    model = calibrated(lambda: models.detection.ssdlite320_mobilenet_v3_large(num_classes=3))
    torch.save(model.state_dict(), path := tmp_path / "wide.pt")
    case = Case(None, f"model.weights={path}", text=named("ssdlite320_mobilenet_v3_large"))
    assert Case(model).matches(compiled=case.compiled, images=case.pictures()).notes == []


def test_a_box_head_of_7_beside_a_mask_head_of_91_comes_from_the_shapes():
    model = stock("maskrcnn_resnet50_fpn")
    model.roi_heads.box_predictor = models.detection.faster_rcnn.FastRCNNPredictor(1024, 7)
    builders.shaped_like("maskrcnn_resnet50_fpn", model.state_dict()).load_state_dict(
        model.state_dict()
    )
    assert model.roi_heads.mask_predictor.mask_fcn_logits.out_channels == 91


def test_frozen_batch_norm_asks_for_its_eps(tmp_path):
    weights = stock("retinanet_resnet50_fpn", num_classes=2).state_dict()
    torch.save({k: v for k, v in weights.items() if "tracked" not in k}, path := tmp_path / "w.pt")
    with pytest.warns(DetcWarning, match="norm_eps = 0"):
        assert (
            load(
                path, text=named("retinanet_resnet50_fpn")
            ).reference.detector.backbone.body.bn1.eps
            == 1e-5
        )
    assert load(path, "model.norm_eps=0", text=named("retinanet_resnet50_fpn")).warnings == ()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """torch's download cache, empty, with no way to fill it."""

    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    (folder := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    return folder


@pytest.mark.parametrize("name", ["COCO_V1", "default"])
@pytest.mark.wide(keep="default")
def test_a_torchvision_name_brings_weights_names_and_eps(name, hub):
    planted, published = stock("retinanet_resnet50_fpn"), "retinanet_resnet50_fpn"
    torch.save(
        planted.state_dict(), hub / Path(models.get_model_weights(published).COCO_V1.url).name
    )
    loaded = load(name, text=named(published))
    assert loaded.weights_sha256 == weights_hash(planted)
    assert (loaded.program.class_names[1], loaded.reference.detector.backbone.body.bn1.eps) == (
        "person",
        0,
    )


def test_a_failed_download_says_where_the_file_goes(hub):
    with pytest.raises(SpecError, match=re.escape(str(hub))):
        load("COCO_V1", text=named("ssdlite320_mobilenet_v3_large"))


def test_random_weights_are_seeded_and_download_nothing(hub):
    text, before = named("fasterrcnn_mobilenet_v3_large_fpn"), torch.get_rng_state()
    first, second = (load("random", "model.classes=3", text=text) for _ in range(2))
    assert first.weights_sha256 == second.weights_sha256
    assert len(first.program.class_names) == 3 and torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def build():\n    return 1 / 0", r"(?s)raised ZeroDivisionError.*at model.py, line 2"),
        ("def built(): pass", "did you mean `built`"),
        ("def build(): return 3", "the factory returned int"),
        ("import nowhere", "No module named 'nowhere'"),
    ],
)
def test_a_broken_factory(code, words, tmp_path):
    (tmp_path / "model.py").write_text(code)
    with pytest.raises(SpecError, match=words):
        load("random", f"model.factory={tmp_path}/model.py:build")


def test_a_hub_address_pins_its_revision(tmp_path, monkeypatch):
    torch.save(state(), path := tmp_path / "model.pth")
    asked = []
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *a, **k: asked.append((a, k)) or path
    )
    load("hf://datasets/owner/parts@refs/pr/3/best/model.pth")
    where = {"revision": "refs/pr/3", "repo_type": "dataset"}
    assert asked == [(("owner/parts", "best/model.pth"), where)]
    with pytest.raises(SpecError, match="names no file"):
        load("hf://owner/parts")


@pytest.mark.parametrize(
    ("kind", "words"),
    [("GatedRepoError", "it is gated"), ("RepositoryNotFoundError", "no such repository")],
)
def test_the_hubs_refusals_are_told_apart(kind, words, monkeypatch):
    def refuse(*arguments, **keywords):
        raise getattr(huggingface_hub.errors, kind)("401", response=mock.MagicMock())

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(SpecError, match=words):
        load("hf://owner/parts/model.pth")
