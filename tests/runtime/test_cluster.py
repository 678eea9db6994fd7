"""On a real Ray, which each test starts on this machine."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
import ray
from PIL import Image

from detc.compiler.cli.running import with_ray_address
from detc.runtime.jobs.cluster import spread
from detc.runtime.jobs.folders import Outcome, Work
from detc.runtime.jobs.session import Session
from detc.runtime.runners.options import Options
from support.cases import DEMO_PICTURES, demo
from support.commands import detc

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    ray.init(
        "local",
        num_cpus=2,
        num_gpus=1,  # only for Ray's accounts
        include_dashboard=False,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
    )
    yield
    ray.shutdown()


@pytest.fixture
def paths(here):
    (here / "in").mkdir()
    sources = sorted(DEMO_PICTURES.iterdir())
    for number in range(30):
        (here / "in" / f"{number:02} é.jpg").symlink_to(sources[number % 4])
    (here / "in" / "30.jpg").write_text("no")
    return sorted((here / "in").iterdir())


def test_the_same_results_as_one_process(cluster, paths, here):
    given = ["run", demo().path, "--json"]
    alone = detc(*given, "in", "--coco", "alone.json", status=2)
    spread_out = detc(*given, "--ray", "in", "--coco", "spread.json", "--draw", "out", status=2)
    assert spread_out.json == alone.json and len(alone.json) == 31
    assert (here / "spread.json").read_text() == (here / "alone.json").read_text()
    assert len(list((here / "out").iterdir())) == 30


@pytest.mark.wide
def test_a_killed_worker_loses_nothing(cluster, paths, here):
    @dataclass(frozen=True)
    class Dying(Work):
        def _outcome(self, item, *rest):
            if item.path.name.startswith("13") and not (marker := Path(here, "killed")).exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return Work._outcome(self, item, *rest)

    session = Session(demo().stored, None, Options(threads=1))
    outcomes = list(spread(Dying(session, "letterbox"), paths, None))
    assert (here / "killed").exists()
    assert outcomes == list(Work(session, "letterbox")(paths))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("--ray", "--ray="),
        ("--ray photos", "--ray= photos"),
        ("--ray auto", "--ray auto"),
        ("--ray localhost:6379 --json", "--ray localhost:6379 --json"),
    ],
)
def test_the_address_may_be_left_out(given, meant):
    assert with_ray_address(given.split()) == meant.split()


def test_pages_come_back_with_their_files(cluster, here):
    pages = [Image.open(path) for path in sorted(DEMO_PICTURES.iterdir())]
    pages[0].save("pages.tif", save_all=True, append_images=pages[1:])
    paths, work = (
        [Path("pages.tif"), DEMO_PICTURES / "one.jpg"],
        Work(Session(demo().stored, None, Options(threads=1)), "letterbox"),
    )
    assert list(spread(work, paths, None)) == list(work(paths))


def test_a_picture_that_always_kills_its_worker_is_named(cluster, paths):
    @dataclass(frozen=True)
    class Dying(Work):
        def _outcome(self, item, *rest):
            if item.path.name.startswith("03"):
                os.kill(os.getpid(), signal.SIGKILL)
            return Work._outcome(self, item, *rest)

    outcomes = list(
        spread(
            Dying(Session(demo().stored, None, Options(threads=1)), "letterbox"), paths[:6], None
        )
    )
    assert [bool(outcome.detections) for outcome in outcomes] == [True] * 3 + [False] + [True] * 2
    assert "03 é.jpg: it kills each worker" in outcomes[3].error


def test_a_gpu_backend_gets_an_actor_for_each_gpu(cluster, paths, monkeypatch):
    @dataclass(frozen=True)
    class Reporting(Work):
        def _outcome(self, item, *rest):
            return Outcome(item.path, warnings=list(map(str, ray.get_gpu_ids())))

    monkeypatch.setattr("detc.runtime.jobs.cluster.device_of", lambda backend: "gpu")
    work = Reporting(Session(demo().stored, None, Options(threads=1)), "letterbox")
    assert [outcome.warnings for outcome in spread(work, paths[:9], None)] == [["0"]] * 9
