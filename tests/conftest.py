import gc
import hashlib
import os
import re
import tempfile

# Before any import that reads them. Each worker has one core.
os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
os.environ["YOLO_CONFIG_DIR"] = tempfile.mkdtemp()
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

_OPEN = Image.open
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=2000, **_COMMON)
settings.load_profile("quick")

gc.set_threshold(50_000)  # torch's exporter makes millions of small objects
pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="rewrite the snapshots")
    parser.addoption("--wide", action="store_true", help="run every case of the `wide` tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--wide"):
        config.hook.pytest_deselected(items=list(filter(_is_left_to_a_wide_run, items)))
        items[:] = [item for item in items if not _is_left_to_a_wide_run(item)]


def _is_left_to_a_wide_run(item):
    if (mark := item.get_closest_marker("wide")) is None:
        return False
    return "keep" not in mark.kwargs or not re.fullmatch(mark.kwargs["keep"], item.callspec.id)


@pytest.fixture
def snapshot(request):
    """Compares text with a committed file."""

    def compare(path, text):
        if request.config.getoption("--update-snapshots"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return compare


@pytest.fixture(scope="session", autouse=True)
def shared_exports():
    """torch's exporter is most of a compile, and many specs lead to the same learned layers."""
    from detc.compiler.frontends.pytorch import exporter
    from detc.compiler.frontends.pytorch.weights import weights_hash

    export, graphs = exporter.export, {}

    def remembered(name, module, shapes):
        if sum(weight.numel() for weight in module.parameters()) > 2e6:
            return export(name, module, shapes)
        call = getattr(module, "call", None)
        text = f"{module!r} {weights_hash(module)} {shapes} {getattr(call, 'keywords', '')}"
        text += getattr(call, "__qualname__", "")
        text += repr([getattr(child, "finish", "") for child in module.children()])
        key = hashlib.sha256(text.encode()).digest()
        if key not in graphs:
            graphs[key] = export(name, module, shapes)
        return graphs[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exporter, "export", remembered)
        yield export


@pytest.fixture
def fresh_exports(shared_exports, monkeypatch):
    """For a test that is about exporting itself."""
    monkeypatch.setattr("detc.compiler.frontends.pytorch.exporter.export", shared_exports)


@pytest.fixture(scope="session", autouse=True)
def no_trials():
    """The tests run what they compile, so a child process for each would only double the time."""
    from detc.runtime.jobs import trial

    failure_of = trial.failure_of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "failure_of", lambda model, backend: None)
        yield failure_of


@pytest.fixture
def trials(no_trials, monkeypatch):
    """For a test that is about them."""
    monkeypatch.setattr("detc.runtime.jobs.trial.failure_of", no_trials)


@pytest.fixture(scope="session", autouse=True)
def pillows_own_open():
    """Importing Ultralytics replaces it."""
    Image.open = _OPEN


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
