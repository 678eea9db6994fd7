"""The package as users get it: away from the checkout, and without the network."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from support.cases import ROOT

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
