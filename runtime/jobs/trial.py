"""Loads and runs a model once in a process of its own, since a runtime may abort on a file."""

import subprocess
import sys

import numpy as np

from detc.runtime.errors import first_line
from detc.runtime.jobs.session import Session
from detc.runtime.model.stored import StoredModel, metadata_of, parse_onnx
from detc.runtime.pictures.inputs import fit_picture

_REFUSED = 3
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _run; _run(sys.argv[1])"


def failure_of(model: bytes, backend: str) -> str | None:
    """What went wrong, if anything did."""
    command = [sys.executable, "-c", _CHILD, backend, *sys.path]
    done = subprocess.run(command, input=model, capture_output=True, check=False)
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if done.returncode in (0, _REFUSED):
        return last_words if done.returncode else None
    cause = last_words or "has this machine too little memory for it?"
    return f"it ended the process with status {done.returncode}: {cause}"


def _run(backend: str) -> None:
    data = sys.stdin.buffer.read()
    about = metadata_of(parse_onnx(data, "the model"), "the model")
    shape = (about.input.height, about.input.width, about.input.channels)
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    try:
        Session(StoredModel(data, about), backend).detect([fit_picture(noise, about.input, None)])
    except Exception as error:  # runtimes raise all sorts
        print(f"\n{first_line(error)}", file=sys.stderr)
        sys.exit(_REFUSED)
