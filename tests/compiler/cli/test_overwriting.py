"""Without `--force`, no command replaces what may be someone's work."""

import json
import shutil
from pathlib import Path

import pytest

from detc.compiler.driver.job import Job
from detc.runtime import DetcError
from detc.runtime.model.stored import read_model
from support.cases import DEMO, DEMO_PICTURES, ROOT, demo
from support.commands import detc
from support.videos import write_video

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

ONE = DEMO_PICTURES / "one.jpg"
NETWORK = ROOT / "tests" / "stored" / "network.onnx"
WORK = {
    "network.onnx": NETWORK.read_bytes(),
    "other.det": b"input { height = 64 width = 64 }\n",
    "instances.json": json.dumps({"images": [], "annotations": []}).encode("utf-16"),
    "tasks.json": b'[{"id": 1, "annotations": [{"result": []}]}]',
    "truth.csv": b"file,x,y\na.jpg,1,2\n",
    "names.json": b'["cat", "dog"]',
    "names.csv": b"cat,dog\n",
    "index.html": b"<!doctype html><title>Mine</title>",
    "one.txt": b"1 0.5 0.5 0.25 0.25\n",
}
WRITERS = {
    "compile": lambda path: ["compile", DEMO, "-o", path],
    "describe": lambda path: ["compile", DEMO, "--describe", path],
    "report": lambda path: ["verify", DEMO, "--model", demo().path, "--report", path],
    "graph": lambda path: ["explain", DEMO, "--trust-code", "--graph", path],
    "build": lambda path: ["build", demo().path, "-o", path],
    "coco": lambda path: ["run", demo().path, ONE, "--coco", path],
    "csv": lambda path: ["run", demo().path, ONE, "--csv", path],
    "init": lambda path: ["init", NETWORK, "-o", path],
    "tune": lambda path: ["tune", DEMO, "-o", path],
}


@pytest.fixture
def compiled_at_once(monkeypatch):
    compiled = demo().compiled
    monkeypatch.setattr(Job, "compile", lambda job: compiled)


@pytest.mark.parametrize("writer", WRITERS)
def test_no_output_replaces_work(writer):
    for name, data in WORK.items():
        Path(name).write_bytes(data)
        assert "`--force`" in detc(*WRITERS[writer](name), status=2).err
        assert Path(name).read_bytes() == data


@pytest.mark.parametrize("writer", ["compile", "describe", "report", "coco", "csv"])
@pytest.mark.usefixtures("compiled_at_once")
def test_an_output_replaces_its_like_and_with_force_anything(writer):
    Path("out").write_bytes(WORK["one.txt"])
    detc(*WRITERS[writer]("out"), "--force")
    written = Path("out").read_bytes()
    detc(*WRITERS[writer]("out"))
    assert Path("out").read_bytes() == written != WORK["one.txt"]


def test_the_file_beside_an_engine_counts_too():
    Path("a.engine.json").write_bytes(WORK["instances.json"])
    assert "a.engine.json exists" in detc(*WRITERS["build"]("a.engine"), status=2).err


def test_save_keeps_to_the_rule():
    shutil.copy(NETWORK, "best.onnx")
    with pytest.raises(DetcError, match="no model that detc made"):
        demo().compiled.save("best.onnx")
    demo().compiled.save("best.onnx", force=True)
    assert read_model("best.onnx").data == demo().stored.data


@pytest.mark.parametrize("name", ["one.txt", "classes.txt"])
def test_labels_are_refused_before_any_is_written(name, here):
    (here / "labels").mkdir()
    (here / "labels" / name).touch()  # which says that the picture shows nothing
    command = ["run", demo().path, DEMO_PICTURES, "--yolo", "labels"]
    assert name in detc(*command, status=2).err
    assert [path.name for path in (here / "labels").iterdir()] == [name]
    detc(*command, "--force")
    assert (here / "labels" / "one.txt").read_text()


def test_labels_of_other_pictures_may_join_a_folder(here):
    for picture in (ONE, DEMO_PICTURES / "few.jpg"):
        detc("run", demo().path, picture, "--yolo", "labels")
    assert len(list((here / "labels").iterdir())) == 3


def test_only_a_drawing_replaces_a_drawing(here):
    write_video("clip.mp4", demo().pictures())
    for _ in range(2):
        detc("run", demo().path, ONE, "clip.mp4", "--draw", "out")
    for source, target in ((ONE, "out/one.png"), ("clip.mp4", "out/clip.mp4")):
        shutil.copy(source, target)
        assert "no drawing" in detc("run", demo().path, source, "--draw", "out", status=2).err
        assert Path(target).read_bytes() == Path(source).read_bytes()


@pytest.mark.usefixtures("compiled_at_once")
def test_a_model_that_does_not_pass_never_replaces_one():
    earlier = Path(shutil.copy(ROOT / "tests" / "runtime" / "format-1.onnx", "m.onnx")).read_bytes()
    command = ["compile", DEMO, "-o", "m.onnx", "--images", ONE, "--json", "--force"]
    for beside in ("m.unverified.onnx", "m.unverified-2.onnx"):
        failed = detc(*command, "--set", "postprocess.limit=41", status=1)
        assert failed.json["model"] == beside and beside in failed.err
        assert read_model(beside).data == demo().stored.data
        assert Path("m.onnx").read_bytes() == earlier
    Path("broken.jpg").touch()
    detc("compile", DEMO, "-o", "m.onnx", "--images", "broken.jpg", status=2)
    assert Path("m.onnx").read_bytes() == earlier and Path("m.unverified-3.onnx").exists()
    detc(*command)
    assert read_model("m.onnx").data == demo().stored.data
