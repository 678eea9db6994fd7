"""The CUDA runner's own logic, on stand-ins. test_devices.py runs it where there is a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import onnxruntime
import pytest

from detc.runtime import DetcError
from detc.runtime.runners import ort
from support.cases import shared

CUDA = "CUDAExecutionProvider"


def test_threads_share_a_cuda_graph_through_one_thread(monkeypatch):
    library, threads = mock.MagicMock(), []
    session = library.InferenceSession.return_value
    library.get_available_providers.return_value = session.get_providers.return_value = [CUDA]
    session.run_with_iobinding = lambda binding: threads.append(threading.get_ident())
    monkeypatch.setattr(ort, "require", lambda name: library)
    runner = ort.CudaRunner(shared("ssd").stored)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(runner.run, [{}] * 20))
    runner.run({})
    assert len(threads) == 21 and len(set(threads)) == 1


@pytest.mark.skipif(CUDA in onnxruntime.get_available_providers(), reason="it may start here")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_load(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    with pytest.raises(DetcError, match="did not start: check the GPU's driver"):
        ort.CudaRunner(shared("ssd").stored)
