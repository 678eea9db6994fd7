import json
import mmap
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from detc.compiler.frontends.pytorch import environment
from detc.runtime.model import stored
from support.cases import DEMO, DEMO_PICTURES, ROOT, demo
from support.commands import detc

pytestmark = pytest.mark.usefixtures("here")


def test_check_takes_every_shipped_spec_without_torch():
    code = "import sys, atexit; from detc.compiler.cli import main\n"
    code += "atexit.register(lambda: print({'torch', 'onnx', 'numpy'} & set(sys.modules))); main()"
    specs = sorted(Path(shutil.copytree(ROOT / "specs", "specs")).rglob("*.det"))
    for spec in specs:
        for network in re.findall(r'onnx *= "(.+)"', spec.read_text()):
            (spec.parent / network).touch()
    Path("specs/stages/alphabet.txt").write_text("a\nb\n")
    done = subprocess.run(
        [sys.executable, "-c", code, "check", *specs], capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [*(f"{spec}: ok" for spec in specs), "set()"]
    assert done.returncode == 0 and len(specs) > 50


def test_compile_verify_build_and_run(here):
    compiled = detc("compile", DEMO, "-o", "out/parts.onnx", "--verify")
    assert "verified" in compiled.out and "Exporting `model.backbone`" not in compiled.out
    assert (here / "out" / "parts.onnx").read_bytes() == demo().stored.data
    assert detc("verify", DEMO, "--model", "out/parts.onnx", "--json").json["verdict"] == "verified"

    detc("build", "out/parts.onnx", "-o", "parts.engine")
    about = json.loads((here / "parts.engine.json").read_text())
    assert about["class_names"] == ["background", "bolt", "nut", "washer"]

    ran = detc("run", "out/parts.onnx", DEMO_PICTURES / "few.jpg", "--draw", "drawn")
    assert "5 detections" in ran.out
    before, after = (np.array(Image.open(p)) for p in (DEMO_PICTURES / "few.jpg", "drawn/few.png"))
    assert 0.02 < (before != after).any(axis=2).mean() < 0.5


def test_verify_exits_with_its_verdict(here):
    given = ["verify", DEMO, "--model", demo().path]
    assert "failed" in detc(*given, "--set", "postprocess.threshold=0.01", status=1).out
    Image.new("RGB", (400, 300)).save("blank.png")
    assert "inconclusive" in detc(*given, "--images", here, status=3).out
    for other in ("input.batch=2", "export.precision=fp16", "model.classes=[a,b,c,d]"):
        assert "another spec" in detc(*given, "--set", other, status=2).err
    assert "limit.n` = 40, not 41" in detc(*given, "--set", "postprocess.limit=41", status=1).out
    (here / "blank.png").write_text("no")
    assert "could be read" in detc(*given, "--images", here, status=2).err


def test_a_refused_graph_leaves_the_earlier_file_whole(here):
    demo().compiled.save("demo.onnx")
    refused = detc("compile", DEMO, "--set", "export.forbid=[TopK]", status=1)
    assert "TopK is forbidden" in refused.err
    assert [path.read_bytes() for path in here.iterdir()] == [demo().stored.data]


def test_an_output_never_replaces_an_input(here):
    (here / "base.det").write_text(f'extend "{DEMO}" export {{ opset = 17 }}')
    (here / "a.det").write_text('extend "base.det"')
    assert "is an input" in detc("compile", "a.det", "-o", "base.det", status=2).err
    assert "is an input" in detc("build", demo().path, "-o", demo().path, status=2).err


def test_a_mismatched_torchvision_gets_one_sentence(here):
    """A torchvision built for another torch fails like this as it is imported."""
    (here / "torchvision").mkdir()
    (here / "torchvision" / "__init__.py").write_text(
        "raise RuntimeError('operator torchvision::nms does not exist')"
    )
    command = [sys.executable, "-c", "from detc.compiler.cli import main; main()", "compile", DEMO]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(here)}
    )
    assert done.returncode == 2
    _, message = done.stderr.splitlines()
    assert "do not work together: run `pip install" in message and '"torchvision==0.' in message


def test_the_pair_to_install():
    assert environment._install((2, 11)).endswith('"torch==2.11.*" "torchvision==0.26.*"')


def test_a_crash_is_detcs_own_fault_and_says_how_to_report_it(monkeypatch):
    path = demo().path
    monkeypatch.setattr(stored, "read_onnx", lambda path: {}["oops"])
    told = detc("inspect", path, status=70).err
    assert told.startswith("internal error: KeyError") and "not in your input" in told
    assert "report it" in told and "`--debug`" in told
    with pytest.raises(KeyError):
        detc("inspect", path, "--debug")


def test_the_systems_refusal_is_no_crash(here, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied", str(folder))

    path = demo().path
    monkeypatch.setattr(type(here), "iterdir", refuse)
    assert f"cannot use {here}: permission denied" in detc("run", path, here, status=2).err


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: torch.empty(2**48, dtype=torch.uint8),
        lambda: mmap.mmap(-1, 2**48),
        lambda: bytearray(2**48),
    ],
)
def test_running_out_of_memory_is_no_fault_of_detcs(allocate, monkeypatch, here):
    monkeypatch.setattr("detc.compiler.driver.job.Job.compile", lambda _: allocate())
    message = detc("compile", DEMO, status=2).err
    assert "out of memory" in message and "fault in detc" not in message
