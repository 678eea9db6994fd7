"""How fast a compiled model runs, from its input tensors to its output tensors."""

import json
import sys
import tempfile
import time
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from detc.compiler.common.node_names import step_of
from detc.runtime.model import contract
from detc.runtime.model.backends import place_of
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Tensors, fit_picture, pack
from detc.runtime.pictures.loading import load_picture
from detc.runtime.results.detections import canonical
from detc.runtime.runners import choose_backend, open_runner
from detc.runtime.runners.options import Options
from detc.runtime.runners.ort import CpuRunner
from detc.runtime.runners.webgpu import count_copies
from detc.runtime.system.progress import announce

_PROFILED_RUNS = 3

if sys.platform == "win32":
    import psutil
else:
    import resource


@dataclass(frozen=True)
class Benchmark:
    backend: str
    batch: int
    runs: int
    detections: float
    """For each picture. Where a model stops early, its time depends on them."""
    load_seconds: float
    median_ms: float
    p99_ms: float
    pictures_per_second: float
    peak_memory_mb: float
    """Of this process, so without a GPU's."""
    steps_ms: dict[str, float]
    copies: int | None = None
    """On WebGPU: those between the CPU and the GPU, inside the graph."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [
            f"{self.runs} runs on {self.backend}, in batches of {self.batch}",
            f"  detections: {self.detections:.0f} a picture",
            f"  latency: median {self.median_ms:.1f} ms, p99 {self.p99_ms:.1f} ms",
            f"  throughput: {self.pictures_per_second:.2f} pictures a second",
            f"  peak memory: {self.peak_memory_mb:.0f} MB, loaded in {self.load_seconds:.1f} s",
        ]
        if self.copies is not None:
            lines.append(f"  copies between the CPU and the GPU, inside the graph: {self.copies}")
        total = sum(self.steps_ms.values())
        lines += [f"  {step:24}{ms:9.1f} ms{ms / total:6.0%}" for step, ms in self.steps_ms.items()]
        return "\n".join(lines)


@dataclass(frozen=True)
class Simulation:
    """A simulator's times say nothing of a device's, so there are none."""

    backend: str
    batch: int
    detections: float
    simulated: bool = True

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        place = place_of(self.backend, simulated=True)
        found = f"  detections: {self.detections:.0f} a picture"
        return f"1 run on {place}, whose times say nothing of a device's\n{found}"


def bench(
    model: StoredModel,
    picture: Path | None,
    backend: str | None,
    options: Options,
    *,
    warmup: int,
    runs: int,
) -> Benchmark | Simulation:
    backend = choose_backend(model, backend, simulate=options.simulate)
    batch = model.metadata.input.batch
    feeds = _feeds(model, picture)
    announce("Loading the model")
    start = time.perf_counter()
    runner = open_runner(model, backend, replace(options, live_rows_only=True))
    load_seconds = time.perf_counter() - start
    if options.simulate:
        return Simulation(backend, batch, _detections(runner.run(feeds)))
    laps = []
    for number in range(warmup + runs):
        announce("Run", number + 1, warmup + runs)
        start = time.perf_counter()
        outputs = runner.run(feeds)
        laps.append(time.perf_counter() - start)
    detections = _detections(outputs)
    peak = _peak_bytes()
    del runner  # profiling loads the model again
    seconds = laps[warmup:]
    return Benchmark(
        backend=backend,
        batch=batch,
        runs=runs,
        detections=detections,
        load_seconds=load_seconds,
        median_ms=1000 * float(np.median(seconds)),
        p99_ms=1000 * float(np.percentile(seconds, 99)),
        pictures_per_second=batch * runs / sum(seconds),
        peak_memory_mb=peak / 1e6,
        steps_ms=_by_step(model, feeds, options.threads) if backend == "onnxruntime" else {},
        copies=count_copies(model, options) if backend == "webgpu" else None,
    )


def _detections(outputs: Tensors) -> float:
    return float(canonical(outputs)[contract.COUNT].mean())


def _peak_bytes() -> int:
    # On Linux, getrusage would also count the process that started this one.
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _feeds(model: StoredModel, picture: Path | None) -> Tensors:
    input_format = model.metadata.input
    if picture is None:
        shape = (input_format.height, input_format.width, input_format.channels)
        pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    else:
        pixels = load_picture(picture, input_format.channels)
    return pack(
        [fit_picture(pixels, input_format, model.metadata.fit)],
        input_format,
        model.metadata.controls,
    )


def _by_step(model: StoredModel, feeds: Tensors, threads: int) -> dict[str, float]:
    """From runs of their own, since profiling slows a model down."""
    announce("Profiling")
    with tempfile.TemporaryDirectory() as folder:
        profiling = {"enable_profiling": True, "profile_file_prefix": str(Path(folder, "profile"))}
        runner = CpuRunner(model.data, model.metadata, threads, **profiling)
        for _ in range(1 + _PROFILED_RUNS):
            runner.run(feeds)
        events = json.loads(runner.end_profile().read_bytes())
    first = next(event for event in events if event["name"] == "model_run")
    nodes = [e for e in events if e["cat"] == "Node" and e["ts"] > first["ts"] + first["dur"]]
    totals: Counter[str] = Counter()
    step, busy_until = "input", 0
    for event in sorted(nodes, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] + event["dur"] > busy_until:  # or else it is inside a Loop that was counted
            # The nodes that ONNX Runtime adds, such as changes of layout, go with the one before.
            step = step_of(event["name"].rpartition(" ")[2]) or step
            totals[step] += event["dur"]
            busy_until = event["ts"] + event["dur"]
    return {step: total / 1000 / _PROFILED_RUNS for step, total in totals.most_common()}
