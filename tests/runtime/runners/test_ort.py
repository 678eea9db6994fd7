"""The CUDA runner's own logic, on stand-ins. test_devices.py runs it where there is a GPU."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import onnxruntime
import pytest

from detc.runtime import DetcError, Detector
from detc.runtime.runners import ort, sessions
from detc.runtime.runners.options import Options
from support.cases import demo, shared

CUDA = "CUDAExecutionProvider"


@pytest.fixture
def library(monkeypatch):
    assert shared("ssd").path  # compiling needs the real one
    library = mock.MagicMock()
    session = library.InferenceSession.return_value
    library.get_available_providers.return_value = session.get_providers.return_value = [CUDA]
    for module in (ort, sessions):
        monkeypatch.setattr(module, "require", lambda name: library)
    return library


def provider_settings(library):
    ((_, settings),) = library.InferenceSession.call_args.args[2]
    return settings


def test_threads_share_a_cuda_graph_through_one_thread(library):
    session, threads = library.InferenceSession.return_value, []
    session.run_with_iobinding = lambda binding: threads.append(threading.get_ident())
    runner = ort.start(shared("ssd").stored, "cuda", Options())
    assert len(threads) == 1, "the graph is captured at the start"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(runner.run, [{}] * 20))
    runner.run({})
    assert len(threads) == 22 and len(set(threads)) == 1


@pytest.mark.skipif(CUDA in onnxruntime.get_available_providers(), reason="it may start here")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_load(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    with pytest.raises(DetcError, match="did not start: check the GPU's driver"):
        ort.CudaRunner(shared("ssd").stored, Options())


@pytest.mark.parametrize(
    ("options", "wanted"), [({}, ("0", "0")), ({"tf32": True, "device": 3}, ("1", "3"))]
)
def test_tf32_and_the_card_reach_the_provider(options, wanted, library):
    Detector(shared("ssd").path, backend="cuda", **options)
    settings = provider_settings(library)
    assert (settings["use_tf32"], settings["device_id"]) == wanted


@pytest.mark.slow
@pytest.mark.parametrize(("spared", "wanted"), [("[]", "1"), ('["*.0.*"]', "0")])
def test_fp16_gets_tensor_cores_unless_tf32_would_round_a_layer(spared, wanted, library):
    half = shared("ssd", "export.precision=fp16", f"export.keep_float={spared}")
    Detector(half.path, backend="cuda")
    assert provider_settings(library)["use_tf32"] == wanted


def test_a_missing_cudnn_is_found_by_the_first_convolution(library):
    library.InferenceSession.return_value.run.side_effect = RuntimeError("no libcudnn.so.9")
    with pytest.raises(DetcError, match=r"did not start.*no libcudnn"):
        Detector(shared("ssd").path, backend="cuda")


def test_a_failed_run_is_the_runtimes_error_and_no_crash(library):
    runner = ort.start(shared("ssd").stored, "cuda", Options())
    library.InferenceSession.return_value.run_with_iobinding.side_effect = RuntimeError("lost")
    with pytest.raises(DetcError, match="cannot run the model: lost"):
        runner.run({})


def test_a_library_that_is_too_old_is_named():
    script = "import PIL.ExifTags; del PIL.ExifTags.Base; from detc.runtime import Detector"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "too old: module 'PIL.ExifTags'" in done.stderr


@pytest.mark.parametrize(("device", "words"), [(1, "runs on the CPU"), ("cuda:0", "GPU's number")])
def test_a_card_that_cannot_be_meant(device, words):
    with pytest.raises(DetcError, match=words):
        Detector(shared("ssd").path, device=device)


def test_the_first_masks_are_cut_out_before_they_are_copied():
    about = demo("postprocess.masks=image", "input.batch=2").stored.metadata
    masks = np.random.default_rng(0).random((2, 9, 4, 5), np.float32)
    held = onnxruntime.OrtValue.ortvalue_from_numpy(masks)
    np.testing.assert_equal(ort.FirstRows(about, "CPUExecutionProvider")(held, 3), masks[:, :3])


def test_a_runners_thread_outlives_the_main_one():
    script = """if True:
        import threading
        from detc.runtime.runners.threaded import OnItsOwnThread

        runner = OnItsOwnThread(lambda: dict)
        threading.Timer(0.3, lambda: print(runner.run({"still": 1}))).start()"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'still': 1}\n"
