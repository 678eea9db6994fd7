"""Builds and simulates a network with Rockchip's toolkit, as a script of another interpreter.

It imports nothing of detc's, and only Python's own types pass between the two, whose NumPys differ.
"""

import importlib
import io
import os
import pickle
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

# Without this fusion, attention still runs on the NPU, as two products and a softmax.
_CRASHES_ON_YOLO11 = "fuse_exmatmul_add_mul_exsoftmax13_exmatmul_to_sdpa"


def packed(arrays: list[Any]) -> bytes:
    np.savez(file := io.BytesIO(), *arrays)
    return file.getvalue()


def unpacked(data: bytes) -> list[Any]:
    return list(np.load(io.BytesIO(data)).values())


def send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, protocol=4)
    pipe.flush()


def built(network: bytes, chip: str) -> Any:
    toolkit = importlib.import_module("rknn.api").RKNN(verbose=True)  # for its table of layers
    Path("network.onnx").write_bytes(network)
    toolkit.config(target_platform=chip, disable_rules=[_CRASHES_ON_YOLO11])
    # Without a quantisation of its own, it keeps to the file's Q/DQ pairs.
    if toolkit.load_onnx("network.onnx") or toolkit.build(do_quantization=False):
        sys.exit(1)
    if toolkit.export_rknn("network.rknn"):
        sys.exit(1)
    return toolkit


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the toolkit prints to both
    toolkit = built(*pickle.load(sys.stdin.buffer))
    # With no target, it simulates, and looks for no board.
    if toolkit.init_runtime():
        sys.exit(1)
    sys.stdout.flush()
    send(replies, Path("network.rknn").read_bytes())
    while True:
        inputs = unpacked(pickle.load(sys.stdin.buffer))
        send(replies, packed(toolkit.inference(inputs, data_format="nhwc")))


if __name__ == "__main__":
    # It serves until its input ends.
    with tempfile.TemporaryDirectory() as folder, suppress(EOFError):
        os.chdir(folder)  # it leaves files where it runs
        serve()
