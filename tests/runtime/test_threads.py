"""A model keeps to the threads that it is given, and to the cores that the process may use."""

import os
import subprocess
import sys

import pytest

from detc.runtime import DetcError, Detector
from detc.runtime.jobs.session import Session
from detc.runtime.runners.options import Options
from detc.runtime.system import cores
from support.cases import DEMO_PICTURES, demo
from support.commands import detc

_COUNT_THREADS = """
import os, sys
if sys.argv[2] == "pinned":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import onnxruntime
from detc.runtime import Detector
first = Detector(sys.argv[1], threads=1)
before = len(os.listdir("/proc/self/task"))
second = Detector(sys.argv[1], threads=None if sys.argv[2] == "pinned" else int(sys.argv[2]))
print(1 + len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="it counts Linux's threads")
@pytest.mark.parametrize(("asked", "started"), [("pinned", 1), ("3", 3)])
def test_how_many_threads_are_started(asked, started):
    command = [sys.executable, "-c", _COUNT_THREADS, demo().path, asked]
    assert int(subprocess.check_output(command)) == started


@pytest.mark.parametrize(("quota", "usable"), [("max 100000", 8), ("250000 100000", 3)])
def test_a_containers_quota_counts(quota, usable, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(f"{quota}\n")
    monkeypatch.setattr(cores, "_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert cores.usable_cores() == usable


def test_one_thread_is_one_lane():
    assert Session(demo().stored, None, Options(threads=1, lanes=2)).lanes == 1


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True])
def test_a_wrong_count(threads):
    with pytest.raises(DetcError, match="`threads` is a count from 1"):
        Detector(demo().path, threads=threads)


def test_the_commands_take_it():
    (record,) = detc("run", demo().path, DEMO_PICTURES / "few.jpg", "--threads", 1, "--json").json
    assert len(record["detections"]) == 5
    assert detc("bench", demo().path, "--threads", 1, "--runs", 1, "--json").json["runs"] == 1
