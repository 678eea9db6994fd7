"""However a live run ends, its files hold what was found so far."""

import csv
import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detc.runtime.pictures.video import read_frames
from support.cameras import mjpeg, serving
from support.cases import DEMO_PICTURES, demo
from support.commands import detc
from support.pictures import RGB

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

FEW = np.array(Image.open(DEMO_PICTURES / "few.jpg"))
FILES = ["--csv", "r.csv", "--coco", "r.json"]


def started(*arguments, largest_file=resource.RLIM_INFINITY, stdout=subprocess.PIPE):
    def prepare():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, resource.RLIM_INFINITY))
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    main = [sys.executable, "-B", "-c", "from detc.compiler.cli import main; main()"]
    command = [*main, "run", demo().path, *arguments, "--json"]
    options = {"stdout": stdout, "stderr": subprocess.PIPE, "bufsize": 0, "preexec_fn": prepare}
    return subprocess.Popen(command, **options)


def stopped(run, number, after):
    lines = b"".join(run.stdout.readline() for _ in range(after))
    run.send_signal(number)
    return lines + run.communicate()[0]


def rows_kept():
    with Path("r.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(row["limits_hit"] == "0" for row in rows)
    return len(rows), len(json.loads(Path("r.json").read_text()))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_it(name):
    with serving(mjpeg(FEW, 0.05)) as url:
        run = started(url, *FILES, "--draw", "out")
        frames = json.loads(stopped(run, getattr(signal, name), after=3))
    assert run.returncode == 0 and len(frames) >= 3
    assert rows_kept() == (5 * len(frames),) * 2
    assert len(list(read_frames(Path("out/stream.mp4"), RGB))) == len(frames)


def test_a_second_run_keeps_the_firsts_recording(here):
    with serving(mjpeg(FEW, 0.05)) as url:
        for _ in range(2):
            stopped(started(url, "--draw", "out", "--yolo", "labels"), signal.SIGTERM, after=1)
    assert {path.name for path in (here / "out").iterdir()} == {"stream.mp4", "stream-2.mp4"}
    labels = {path.stem.partition("#")[0] for path in (here / "labels").iterdir()}
    assert labels == {"classes", "stream", "stream-2"}


def test_even_a_kill_leaves_them_whole():
    with serving(mjpeg(FEW, 0.05)) as url:
        stopped(started(url, *FILES), signal.SIGKILL, after=3)
    assert min(rows_kept()) >= 15


def test_a_full_disk_ends_it():
    with serving(mjpeg(FEW, 0.01)) as url:
        run = started(url, *FILES, largest_file=10_000)
        printed, said = run.communicate()
    assert run.returncode == 2 and b"cannot write r.json" in said
    assert rows_kept() == (5 * len(json.loads(printed)),) * 2 > (0, 0)


def test_a_camera_that_refuses_costs_no_earlier_file():
    Path("r.csv").write_text("earlier")
    with serving(lambda request: request.send_error(503)) as url:
        detc("run", demo().path, url, *FILES, status=2)
    assert Path("r.csv").read_text() == "earlier" and not Path("r.json").exists()


def test_the_list_of_an_interrupted_folder_is_closed(here):
    for number in range(200):
        (here / f"{number}.jpg").symlink_to(DEMO_PICTURES / "few.jpg")
    run = started(here)
    assert 2 <= len(json.loads(stopped(run, signal.SIGINT, after=2))) < 200
    assert run.returncode == 130


def test_a_full_standard_output_is_no_crash():
    with Path("out.json").open("w") as full:
        run = started(DEMO_PICTURES, stdout=full, largest_file=100)
    assert b"cannot write the standard output" in run.communicate()[1] and run.returncode == 2
