"""The order in which settings are tried: static bounds, then each precision, then spared layers."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from detc.compiler.common.words import count
from detc.compiler.driver.pipeline import lower_to_calls
from detc.compiler.frontends.shared.drafts import Values, only
from detc.compiler.passes.sparing import layers_of
from detc.compiler.tuning.patterns import covering, groups_of
from detc.compiler.tuning.trials import Laboratory, Trial
from detc.runtime.errors import DetcError

_GROUPS = 6
_A_REAL_GAIN = 1.03
# Where speed cannot be measured, fewer bits are taken to be faster.
_BY_WIDTH = ("fp32", "bf16", "fp16", "int8")
_INT8_UNTIMED = "int8: its gain cannot be measured here. `--precision int8` tries it anyway"


class OutOfTime(Exception):
    pass


class Search:
    def __init__(
        self,
        lab: Laboratory,
        judging: list[Path],
        calibration: Values,
        until: float,
        precisions: Sequence[str],
        tightens_bounds: bool,
    ) -> None:
        """`until` is a time of `time.monotonic`. No `precisions` means those of the target."""
        self._lab, self._judging, self._calibration, self._until = lab, judging, calibration, until
        self._asked_for, self._tightens_bounds = precisions, tightens_bounds
        self.trials: list[Trial] = []
        self.refusals: list[str] = []
        self.best: Trial | None = None
        self._longest = 0.0

    def improvements(self) -> Iterator[Trial]:
        """Each has been verified on the pictures that were held back, and beats the one before."""
        widest = self._lab.target.precisions[0]
        is_widest = self._lab.job.spec.settings.export.precision == widest
        plain = self._tried(widest, {} if is_widest else {"export.precision": widest})
        if not plain.report:
            verdict = str(plain.report).splitlines()[0]
            raise DetcError(
                f"the spec must verify in {widest} before it is tuned, and it is {verdict}"
            )
        yield from self._if_better(plain)
        bounds = _tighter_bounds(plain) if self._tightens_bounds else {}
        yield from self._bounded(plain, bounds)
        for precision in self._precisions():
            # It changes many detections, and only an NPU is sure to be faster for it.
            is_wanted = self._asked_for or self._lab.target.device == "npu"
            if precision == "int8" and plain.speed is None and not is_wanted:
                self.refusals.append(_INT8_UNTIMED)
                continue
            try:
                yield from self._in(precision)
            except DetcError as error:
                self.refusals.append(f"{precision}: {str(error).splitlines()[0]}")
        # What the bounds save may only show beside faster layers.
        if self.best is not None and self.best is not plain:
            yield from self._bounded(self.best, bounds)

    def _bounded(self, trial: Trial, bounds: Values) -> Iterator[Trial]:
        if (settings := trial.settings | bounds) != trial.settings:
            yield from self._if_better(self._tried(f"{trial.label}, tighter bounds", settings))

    def _precisions(self) -> list[str]:
        target = self._lab.target
        if self._asked_for:
            narrower = _BY_WIDTH[_BY_WIDTH.index(target.precisions[0]) + 1 :]
            return [name for name in narrower if name in self._asked_for]
        if self._lab.job.translation.program.is_quantised:
            return []
        # A CPU computes fp16 by widening it.
        gainless = ["fp16"] if target.device == "cpu" else []
        return [name for name in target.precisions[1:] if name not in gainless]

    def _in(self, precision: str) -> Iterator[Trial]:
        settings = only(
            self.best.settings if self.best else {}, ("postprocess.", "proposals.", "model.")
        )
        settings |= {"export.precision": precision} | (
            self._calibration if precision == "int8" else {}
        )
        whole = self._tried(precision, settings)
        yield from self._if_better(whole)
        # Sparing layers only makes it slower.
        if self.best is not whole and self._would_be_better(whole):
            yield from self._sparing(precision, settings)
        elif precision == "int8" and whole.report.verdict != "failed" and whole.speed is not None:
            yield from self._with_early_layers(settings)

    def _with_early_layers(self, settings: Values) -> Iterator[Trial]:
        """They work on the largest maps, so they gain the most, if the model bears it."""
        if self._lab.job.spec.settings.export.early_layers == "float":
            bolder = settings | {"export.early_layers": "int8"}
            yield from self._if_better(self._tried("int8, early layers too", bolder))

    def _sparing(self, precision: str, settings: Values) -> Iterator[Trial]:
        """Each group is narrowed alone, to see its damage. The worst are then spared in turn."""
        layers = layers_of(lower_to_calls(self._lab.job.translation.program))
        groups, in_the_spec = (
            groups_of(layers, _GROUPS),
            self._lab.job.spec.settings.export.keep_float,
        )

        def keeping(kept: set[str]) -> Values:
            return settings | {"export.keep_float": [*in_the_spec, *covering(kept, layers)]}

        damage = []
        for number, group in enumerate(groups, 1):
            label = f"{precision} in group {number} of {len(groups)}"
            damage.append(self._run(label, keeping(set(layers) - set(group))).damage)
        kept: set[str] = set()
        for number in sorted(range(len(groups)), key=lambda n: -damage[n])[:-1]:
            kept |= set(groups[number])
            trial = self._tried(f"{precision}, sparing {count(len(kept), 'layer')}", keeping(kept))
            yield from self._if_better(trial)
            if self.best is trial or not self._would_be_better(trial):
                return

    def _run(self, label: str, settings: Values) -> Trial:
        """None is begun that would end too late, if it took as long as the longest so far."""
        if self.trials and time.monotonic() + self._longest > self._until:
            raise OutOfTime
        start = time.monotonic()
        trial = self._lab.tried(label, settings)
        self._longest = max(self._longest, time.monotonic() - start)
        return trial

    def _tried(self, label: str, settings: Values) -> Trial:
        self.trials.append(trial := self._run(label, settings))
        trial.speed = self._lab.speed_of(trial)
        return trial

    def _would_be_better(self, trial: Trial) -> bool:
        if self.best is None:
            return True
        if trial.speed is not None and self.best.speed is not None:
            return trial.speed > _A_REAL_GAIN * self.best.speed
        ours, theirs = (_BY_WIDTH.index(each.report.precision) for each in (trial, self.best))
        return ours >= theirs

    def _if_better(self, trial: Trial) -> Iterator[Trial]:
        if trial.report.verdict != "failed" and self._would_be_better(trial):
            trial.judged = self._lab.verified(trial.job, trial.compiled, self._judging)
            is_bound = trial.judged.limits_hit and trial is not self.trials[0]
            if trial.judged and not is_bound:
                self.best = trial
                yield trial


def _tighter_bounds(plain: Trial) -> Values:
    """As `verify` suggests them, with room for twice what these pictures need."""
    settings = plain.job.translation.spec.settings
    fewest = {"postprocess.nms.candidates": settings.postprocess.limit.n or 0}
    wanted = {key: max(b.suggested, fewest.get(key, 0)) for key, b in plain.report.bounds.items()}
    return {key: n for key, n in wanted.items() if n < plain.report.bounds[key].allowed}
