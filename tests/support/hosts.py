"""Where `.ci/hosts` installs other people's programs, and a real Triton on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from tritonclient import grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support.cases import ROOT

HOSTS = Path(os.environ.get("DETC_HOSTS", ROOT / ".hosts"))

# This build has only the Python backend, so this stands in for NVIDIA's ONNX Runtime one.
_BACKEND = """
import onnxruntime
import triton_python_backend_utils as triton

class TritonPythonModel:
    def initialize(self, arguments):
        self.session = onnxruntime.InferenceSession(triton.get_model_dir() + "/model.onnx")

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        feeds = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        names = [output.name for output in self.session.get_outputs()]
        arrays = self.session.run(names, feeds)
        return triton.InferenceResponse(list(map(triton.Tensor, names, arrays)))
"""


def installed(pattern):
    return next(HOSTS.glob(pattern), None) or pytest.skip("run .ci/hosts to install this host")


@contextmanager
def triton(repository):
    """Gives its address."""
    home = installed("triton/lib/*/site-packages/pytriton/tritonserver")
    backends = repository.parent / "backends"
    shutil.copytree(home / "backends", backends)
    stubs = home / "python_backend_stubs" / sysconfig.get_python_version()
    shutil.copy(stubs / "triton_python_backend_stub", backends / "python")
    (backends / "onnxruntime").mkdir()
    (backends / "onnxruntime" / "model.py").write_text(_BACKEND)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    packages = home.parents[1]
    libraries = [packages / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")]
    environment = os.environ | {
        "PYTHONHOME": sys.base_prefix,
        # The backend ignores PYTHONPATH, and takes the packages of the first `python3`.
        "PATH": os.pathsep.join([str(HOSTS / "triton" / "bin"), os.environ["PATH"]]),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
    }
    command = [home / "bin" / "tritonserver", f"--model-repository={repository}"]
    command += [f"--backend-directory={backends}", "--allow-http=false", "--allow-metrics=false"]
    command += ["--grpc-address=127.0.0.1", f"--grpc-port={port}", "--exit-timeout-secs=1"]
    log = repository.parent / "triton.log"
    with log.open("w") as file:
        server = subprocess.Popen(command, env=environment, stdout=file, stderr=file)
    try:
        while not _is_ready(f"127.0.0.1:{port}"):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def _is_ready(address):
    with suppress(InferenceServerException), grpc.InferenceServerClient(address) as client:
        return client.is_server_ready()
    return False


def infer(address, model, feeds):
    inputs = []
    for name, array in feeds.items():
        inputs.append(grpc.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    with grpc.InferenceServerClient(address) as client:
        result = client.infer(model, inputs, client_timeout=120)
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}
