"""Compiles, verifies and times one set of settings."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from detc.compiler.driver.compiled import Compiled
from detc.compiler.driver.job import Job
from detc.compiler.frontends.shared.drafts import Values
from detc.compiler.spec.writing import write_value
from detc.compiler.targets.catalog import release
from detc.compiler.targets.target import Release
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.reporting.report import Report
from detc.runtime.errors import DetcError
from detc.runtime.jobs.finder import prepared
from detc.runtime.model.stored import from_proto
from detc.runtime.pictures.inputs import Tensors, pack
from detc.runtime.pictures.loading import load_picture
from detc.runtime.runners import Runner, open_runner
from detc.runtime.runners.options import Options
from detc.runtime.system.progress import announce

_TIMED_PICTURES, _FEWEST_ROUNDS, _MOST_ROUNDS = 4, 5, 25
_TIMING_SECONDS = 8
_PAUSE = 0.05
"""In seconds: lets one runner's threads stop spinning before the other's turn."""


@dataclass(eq=False)
class Trial:
    label: str
    settings: Values
    job: Job
    compiled: Compiled
    report: Report
    """On the pictures of the search."""
    speed: float | None = None
    """As a multiple of the spec's own. None if it was not measured."""
    judged: Report | None = None
    """On the pictures that were held back."""

    @property
    def damage(self) -> float:
        report = self.report
        drift = report.changes.drift if report.changes else 0
        return drift + report.mismatches / max(report.detections, 1)


@dataclass
class Laboratory:
    job: Job
    dataset: Dataset
    search: Sequence[Path]
    options: Options
    _first: tuple[Runner, list[Tensors]] | None = field(default=None, init=False)

    @property
    def target(self) -> Release:
        export = self.job.spec.settings.export
        return release(export.target, export.version)

    @property
    def backend(self) -> str:
        """On which its speed counts."""
        return self.target.backend or "onnxruntime"

    def tried(self, label: str, settings: Values) -> Trial:
        announce(f"Trying {label}")
        job = self.job.variant(*(f"{k}={_on_one_line(k, v)}" for k, v in settings.items()))
        compiled = job.compile()
        return Trial(label, settings, job, compiled, self.verified(job, compiled, self.search))

    def verified(self, job: Job, compiled: Compiled, pictures: Sequence[Path]) -> Report:
        """OpenVINO and NPUs round in their own ways. Only an imitation is sure to round bf16."""
        is_openvinos = self.backend == "openvino" and job.spec.settings.export.precision != "bf16"
        backend = self.backend if is_openvinos or self.target.device == "npu" else None
        dataset = replace(self.dataset, pictures=pictures)
        return job.verify(compiled, dataset, backend, options=self.options)

    def speed_of(self, trial: Trial) -> float | None:
        """Against the first that was timed, taking turns. None if the target cannot run here."""
        if self.options.simulate:
            return None
        try:
            runner = open_runner(from_proto(trial.compiled.proto), self.backend, self.options)
        except DetcError:
            return None
        if self._first is None:
            self._first = runner, self._feeds(trial)
            return 1
        announce(f"Timing {trial.label}")
        first, feeds = self._first
        return _speed_up(first, runner, feeds)

    def _feeds(self, trial: Trial) -> list[Tensors]:
        about = from_proto(trial.compiled.proto).metadata
        each = (load_picture(path, about.input.channels) for path in self.search[:_TIMED_PICTURES])
        return [
            pack([prepared(pixels, about, "auto")], about.input, about.controls) for pixels in each
        ]


def _on_one_line(key: str, value: object) -> str:
    return write_value(key, value).replace("\n", " ")


def _speed_up(first: Runner, second: Runner, feeds: list[Tensors]) -> float:
    """A fast model gets more rounds, since its few are within the machine's noise."""

    def one_round() -> tuple[float, float]:
        return _seconds(first, feeds), _seconds(second, feeds)

    affordable = int(_TIMING_SECONDS / sum(one_round()))  # this round only warms them up
    rounds = [one_round() for _ in range(min(max(affordable, _FEWEST_ROUNDS), _MOST_ROUNDS))]
    return statistics.median(before / after for before, after in rounds)


def _seconds(runner: Runner, feeds: list[Tensors]) -> float:
    time.sleep(_PAUSE)
    start = time.perf_counter()
    for batch in feeds:
        runner.run(batch)
    return time.perf_counter() - start
