"""The package as users get it: away from the checkout, and without the network."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from support.cases import DEMO, DEMO_PICTURES, ROOT, demo

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "detc"
    shutil.copytree(
        ROOT,
        folder,
        ignore=shutil.ignore_patterns(".*", "tests", "build", "*.egg-info", "__pycache__"),
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.wide(keep="wheel")
def test_an_installed_copy_runs_the_demo(source, repository, here):
    venv.create(here / "venv")
    python = here / "venv" / "bin" / "python"
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    # A path in a .pth file lends the dependencies, but not the editable detc among them.
    (packages,) = (here / "venv").glob("lib/*/site-packages")
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    package = f"git+file://{repository}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *offline, "-w", here, repository)
        (package,) = here.glob("*.whl")
    run(python, "-m", "pip", "install", "--ignore-installed", *offline, package)
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    where = run(python, "-c", "import detc.compiler as c; print(c.__file__)", env=environment)
    assert where.stdout.startswith(str(packages))

    done = run(python.with_name("detc"), "demo", env=environment)
    assert "verified" in done.stdout
    *earlier, last = done.stderr.splitlines()
    assert all(line.endswith("...") for line in earlier), "only progress"
    assert last.endswith("`target = onnxruntime` runs faster")
    assert len(list((here / "detc-demo" / "drawn").glob("*.png"))) == 4


def test_the_light_install(here):
    """It has the packages that the docs name, and all that those need."""
    text = (ROOT / "docs" / "deployment.md").read_text()
    named = re.search(r"--no-deps \. && pip install (.*)", text)[1].replace("'", "").split()
    named += re.search(r"Add `(.*?)` for the commands", text)[1].split()
    venv.create(here / "venv")
    (packages,) = (here / "venv").glob("lib/*/site-packages")
    for package in _with_their_needs([*named, "tensorrt-rtx"]) | {"detc"}:
        own = metadata.distribution(package)
        for top in {file.parts[0] for file in own.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(own.locate_file(top))

    def detc(*words):
        main = [here / "venv/bin/python", "-c", "from detc.compiler.cli import main; main()"]
        return subprocess.run([*main, *map(str, words)], capture_output=True, text=True)

    model, pictures = demo().path, DEMO_PICTURES
    assert "5 detections" in detc("run", model, pictures, "--draw", "out", "--csv", "a.csv").stdout
    assert "postprocess.nms" in detc("bench", model, "--runs", 1).stdout
    assert detc("build", ROOT / "tests" / "stored" / "803068b-plain.onnx").returncode == 0
    for command in (
        *(["demo"], ["init", model], ["compile", DEMO], ["verify", DEMO], ["tune", DEMO]),
        *(["explain", DEMO, "--trust-code"], ["inspect", model], ["lsp"]),
        *(["package", model, "--for", own, "-o", "out"] for own in ("triton", "deepstream")),
        ["run", model, pictures, "--coco", "r.json"],
    ):
        done = detc(*command)
        assert done.returncode == 2 and "pip install" in done.stderr, (command, done.stderr)


def _with_their_needs(requirements):
    found = set()
    for needed in map(Requirement, requirements):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            found |= {needed.name, *_with_their_needs(metadata.requires(needed.name) or [])}
    return found
