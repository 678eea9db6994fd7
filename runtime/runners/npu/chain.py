"""Runs a model's three parts one after the other."""

from collections.abc import Callable

from detc.runtime.errors import DetcError
from detc.runtime.model.parts import Parts
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.options import Options
from detc.runtime.runners.ort import CpuRunner

Network = Callable[[Tensors], Tensors]


class Chain:
    def __init__(self, parts: Parts, network: Network, options: Options) -> None:
        self._before = CpuRunner(parts.before, threads=options.threads)
        self._after = CpuRunner(parts.after, threads=options.threads)
        self._network = network

    def run(self, feeds: Tensors) -> Tensors:
        prepared = self._before.run(feeds)
        canvas = {name: prepared.pop(name) for name in list(prepared) if name.startswith("canvas")}
        return self._after.run(self._network(canvas) | prepared)


def no_device(vendor: str) -> DetcError:
    return DetcError(
        f"this machine has no NPU of {vendor}'s: to use its simulator, pass `--simulate`, or "
        "`simulate=True` in Python"
    )
