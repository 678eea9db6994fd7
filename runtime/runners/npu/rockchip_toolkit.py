"""Rockchip's compiler and simulator, in a process of their own: they pin an old NumPy and ONNX."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import onnx

from detc.runtime.errors import DetcError, EngineError, first_line
from detc.runtime.model.stored import parse_onnx
from detc.runtime.runners.npu import rockchip_worker as worker
from detc.runtime.system.files import PathLike

_VARIABLE = "DETC_RKNN_PYTHON"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# A row of the table that it prints: a number, an op, a type, a processor, and last a name.
_LAYER = re.compile(r"^D RKNN: \[\S+\] \d+ +(\w+) +([A-Z]+\d*) +(NPU|CPU|GPU) .* (\S+) *$", re.M)
# It builds such a layer all the same, and its simulator even computes it rightly.
_UNSUPPORTED = re.compile(r"^E RKNN: \[\S+\] (.*only support.*)", re.M)
_NO_CAUSE = re.compile("Traceback|rknn-toolkit2 version")
_PORTS = ("InputOperator", "OutputOperator")


@dataclass(frozen=True)
class Layer:
    """As the toolkit has compiled it."""

    op: str
    type: str
    processor: str
    name: str


class Toolkit:
    """Its simulator runs only what the same process has built."""

    def __init__(self, network: bytes, chip: str, python: PathLike | None) -> None:
        self._python = os.fspath(python or os.environ.get(_VARIABLE) or sys.executable)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # -E, since this interpreter's PYTHONPATH would bring the wrong NumPy.
        command, pipe = [self._python, "-E", worker.__file__], subprocess.PIPE
        try:
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log)
        except OSError as error:
            raise DetcError(f"cannot start {self._python}: {first_line(error)}") from None
        weakref.finalize(self, _stop, self._process, self._log)
        self.built: bytes = self._ask((network, chip))
        if unsupported := _UNSUPPORTED.search(self._said()):
            raise EngineError(f"rknn refused a layer: {unsupported[1]}")
        self.layers = [Layer(*row) for row in _LAYER.findall(self._said()) if row[0] not in _PORTS]
        _require_all_on_the_npu(self.layers)
        _require_8_bits_kept(self.layers, parse_onnx(network, "the network").graph)

    def simulate(self, inputs: list[Any]) -> list[Any]:
        return worker.unpacked(self._ask(worker.packed(inputs)))

    def _ask(self, request: object) -> bytes:
        assert self._process.stdin and self._process.stdout
        try:
            worker.send(self._process.stdin, request)
            reply: bytes = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._failure() from None
        return reply

    def _said(self) -> str:
        self._log.seek(0)
        return _COLOUR.sub("", self._log.read().decode(errors="replace"))

    def _failure(self) -> DetcError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        said = self._said()
        if missing := re.search(r"^(?:ModuleNotFound|Import)Error: (.*)", said, re.M):
            return DetcError(
                f"Rockchip's toolkit does not load in {self._python}: {missing[1]}. Install "
                f"rknn-toolkit2 in an environment of its own, and name that one's Python with "
                f"`--python` or {_VARIABLE}"
            )
        errors = re.findall(r"^(?:E (?:RKNN: \[\S+\] )?|(?=\w+Error))(.+)", said, re.M)
        causes = [line for line in errors if not _NO_CAUSE.search(line)]
        last_words = causes[:1] or said.strip().splitlines()[-1:]
        reason = last_words[0] if last_words else f"it ended with {self._process.returncode}"
        return EngineError(f"rknn refused the network: {first_line(reason)}")


def _require_all_on_the_npu(layers: list[Layer]) -> None:
    if not layers:
        raise DetcError("this release of Rockchip's toolkit does not say where its layers run")
    if elsewhere := [layer for layer in layers if layer.processor != "NPU"]:
        lines = [f"  {layer.op}, at {layer.name}" for layer in elsewhere[:10]]
        raise EngineError("\n".join(["rknn would run these layers off the NPU:", *lines]))


def _require_8_bits_kept(layers: list[Layer], graph: onnx.GraphProto) -> None:
    """In float, it takes a layer's 8-bit weights without their scales, and does not say so."""
    rounded = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    products = (node for node in graph.node if node.op_type == "Conv")
    in_int8 = {node.name for node in products if rounded.issuperset(node.input[:2])}
    for layer in layers:
        # To the node's name it adds its op in front, and what it has fused behind.
        name = re.match(r"Conv:(.*/Conv_\d+)(_Conv[A-Z]\w*)?$", layer.name)
        if name and name[1] in in_int8 and layer.type != "INT8":
            raise EngineError(f"rknn would compute the int8 layer {name[1]} wrongly, in float")


def _stop(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    """It ends by itself once its input does, and then removes its files."""
    for stream in (process.stdin, process.stdout, log):
        with suppress(OSError):
            assert stream is not None
            stream.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=5)
