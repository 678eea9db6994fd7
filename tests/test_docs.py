"""Every spec, command and example in the docs is run, unless it needs a GPU or a server."""

import dataclasses
import re
import shlex
import shutil

import numpy as np
import pytest
import ray
import torch
from PIL import Image
from torchvision import models

from detc.compiler.cli import demo as demo_command
from detc.compiler.spec import manual, vocabulary
from detc.compiler.verification.measures.tolerances import _DEFAULTS
from detc.compiler.verification.reporting import parts
from support.calibration import calibrated
from support.cases import DEMO_PICTURES, ROOT, demo
from support.commands import detc
from support.labels import write_dataset
from support.pictures import picture
from support.videos import write_video
from support.yolos import exported

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```([\w ]+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ROUNDING_ERROR = re.compile(r"(?<=difference: )\S+")


@pytest.fixture
def folder(here):
    demo_command._copy(here)
    shutil.copy(demo().path, "demo.onnx")
    (here / "parts.pth").touch()
    (here / "yolo11n.onnx").touch()
    return here


def prepare(page, folder):
    """What the page says that the reader has."""
    if page.stem == "walkthrough":
        untrained = {"weights_backbone": None, "num_classes": 3}
        model = calibrated(lambda: models.detection.ssdlite320_mobilenet_v3_large(**untrained))
        torch.save(model.state_dict(), "parts.pth")
        shutil.copy(exported("v8"), "best.onnx")
        (folder / "photos").mkdir()
        Image.fromarray(picture(0, 72, 128)).save("photos/noise.png")
        shutil.copy(DEMO_PICTURES / "few.jpg", "photos")
    if page.stem == "running":
        few = Image.open(DEMO_PICTURES / "few.jpg")
        write_video("clip.mp4", [np.array(few)] * 2)
        few.resize((700, 500)).save("large.png")
    if page.stem in ("running", "verification", "comparing"):
        (folder / "scenes").mkdir()
        write_dataset(folder / "scenes", count=1)
    if page.stem == "verification":
        detc("run", "demo.onnx", "scenes", "--coco", "saved.json")
        saved = (folder / "saved.json").read_text().replace('"scene 0.png"', "100")
        (folder / "saved.json").write_text(saved.replace('"category_id": ', '"category_id": 1'))


def prints_as_shown(block):
    """But for the lines left out as `...`, and for rounding errors, which differ between CPUs."""
    command, *shown = block.splitlines()
    result = detc(*shlex.split(command.removeprefix("$ detc ")), status=None)
    printed = ROUNDING_ERROR.sub("", result.out + result.err).splitlines()
    assert {ROUNDING_ERROR.sub("", line) for line in shown} - {"  ..."} <= set(printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
@pytest.mark.slow
def test_examples(page, folder, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    prepare(page, folder)
    for kind, text in BLOCK.findall(page.read_text()):
        assert kind in (
            "det",
            "python",
            "sh",
            "sh gpu",
            "text",
            "console",
            "cpp",
            "html",
            "lua",
            "toml",
        )
        if kind == "det":
            (folder / "example.det").write_text(text)
            assert detc("check", "example.det").err == ""
            detc("fmt", "example.det", "--check")
        elif kind == "console":
            prints_as_shown(text)
        elif kind == "python":
            exec(text, {})
        for command in re.findall(r"^detc (.*)", text, re.MULTILINE) if "sh" in kind else ():
            words = shlex.split(command, comments=True)
            if words[:2] == ["compile", "yolo.det"]:  # whose weights are random here
                words += ["--set", "verify.description=trusted"]
            result = detc(*words, status=None if "gpu" in kind else 0)
            assert result.status == 0 or re.search("GPU|cannot load the engine", result.err)
    assert not ray.is_initialized()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_the_reference_is_the_schema(snapshot):
    """`--update-snapshots` rewrites it."""
    text = (page := ROOT / "docs" / "language.md").read_text()
    start, end = text.index("### `model`"), text.index("## Limits")
    snapshot(page, f"{text[:start]}{manual.reference()}\n{text[end:]}")
    assert all(vocabulary.field(key).description for key in vocabulary.all_keys())


def test_the_tolerances_are_the_documented_ones():
    rows = re.findall(
        r"^\| `(\w+)_tolerance`.*?\|(.*)",
        (ROOT / "docs" / "verification.md").read_text(),
        re.MULTILINE,
    )
    columns = [vars(each.distances) | vars(each) for each in _DEFAULTS.values()]
    stated = {name: list(map(float, re.findall(r"[\d.]+", cells))) for name, cells in rows}
    assert stated == {
        name: [column[name] for column in columns]
        for name in ("box", "score", "mask", "mismatch", "ap")
    }


def test_every_key_of_a_report_is_documented():
    records = [kind for kind in vars(parts).values() if dataclasses.is_dataclass(kind)]
    keys = {field.name for kind in records for field in dataclasses.fields(kind)}
    keys |= set(demo().verify([DEMO_PICTURES / "one.jpg"]).to_dict())
    assert keys <= set(re.findall(r"`(\w+)`", (ROOT / "docs" / "json.md").read_text()))
