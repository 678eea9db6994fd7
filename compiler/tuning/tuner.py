"""Runs a search, and keeps its best result so far on disk."""

import shutil
import tempfile
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from detc.compiler.common.words import count, table
from detc.compiler.driver.job import Job
from detc.compiler.frontends.shared.drafts import relative
from detc.compiler.spec import resources
from detc.compiler.spec.entries import nest
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.writing import write_spec
from detc.compiler.targets.target import Release
from detc.compiler.tuning.search import OutOfTime, Search
from detc.compiler.tuning.shares import Shares, divided
from detc.compiler.tuning.trials import Laboratory, Trial
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.reporting.report import Report
from detc.grammar.formatter import quoted
from detc.runtime.errors import DetcError
from detc.runtime.model.backends import place_of
from detc.runtime.runners.options import Options
from detc.runtime.system import files
from detc.runtime.system.listing import find_pictures

_CALIBRATION = "export.calibration"


@dataclass(frozen=True)
class Tuned:
    search: Search
    shares: Shares
    target: Release
    backend: str
    stopped: str | None
    """Why the search ended early."""

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        search, shares = self.search, self.shares
        rows = [("", "settings", "speed", "matches", "box AP", "search", "held back")]
        rows += [_row(trial, is_best=trial is search.best) for trial in search.trials]
        yield from table(rows)
        yield ""
        yield from (f"not tried further, {refusal}" for refusal in search.refusals)
        yield from _what_was_left_open(search.trials)
        if self.stopped:
            yield self.stopped
        if any(trial.report.simulated for trial in search.trials):
            yield f"It ran on {place_of(self.backend, simulated=True)}, so speed was not measured."
        elif any(trial.speed is None for trial in search.trials):
            yield f"Speed was not measured, since `{self.backend}` cannot run it here."
        else:
            widest = self.target.precisions[0]
            yield f"Speed is against {widest}, on `{self.backend}` on this machine."
        if any(trial.report.ap for trial in search.trials):
            yield "Box AP is at the spec's threshold, on the search's pictures."
        if self.target.backend is None:
            yield "For a GPU, set the spec's `target` and tune again: it gains from other settings."
        yield _how_it_was_judged(shares)
        if search.best and search.best.judged is not None:
            yield from _what_it_changes(search.best.judged)


def _what_was_left_open(trials: list[Trial]) -> Iterator[str]:
    for trial in trials:
        if trial.judged is not None and trial.judged.verdict == "inconclusive":
            yield f"{trial.label} is inconclusive on those held back: {trial.judged.doubts[0]}"


def _what_it_changes(report: Report) -> Iterator[str]:
    if (changes := report.changes) and changes.lost + changes.gained:
        yield (
            f"{report.precision} loses {changes.lost:,} of the {report.detections:,} detections "
            f"that were held back, and gains {changes.gained:,}, which `verify` allows. "
            "`--precision` limits the search to more bits."
        )


def _row(trial: Trial, *, is_best: bool) -> tuple[str, str, str, str, str, str, str]:
    report = trial.report
    return (
        "*" if is_best else "",
        trial.label,
        "" if trial.speed is None else f"{trial.speed:.2f}x",
        f"{report.matched} of {report.detections}",
        _box_ap(report),
        report.verdict,
        "" if trial.judged is None else _held_back(trial.judged, is_best),
    )


def _held_back(report: Report, is_best: bool) -> str:
    return "hit a bound" if report.limits_hit and not is_best else report.verdict


def _box_ap(report: Report) -> str:
    return f"{report.ap['box'].compiled:.1f}" if "box" in report.ap else ""


def _how_it_was_judged(shares: Shares) -> str:
    calibrated = f", and {len(shares.calibration)} more were for calibration"
    return (
        f"The search used {count(len(shares.search), 'picture')}"
        f"{calibrated if shares.calibration else ''}. Each better result was then judged on "
        f"{len(shares.judging)} others, which it was neither calibrated nor searched on."
    )


def tune(
    job: Job,
    spec: Path,
    dataset: Dataset,
    output: Path,
    minutes: float,
    precisions: Sequence[str],
    tightens_bounds: bool = False,
    options: Options | None = None,
) -> Tuned:
    until, given_folder = time.monotonic() + 60 * minutes, resources.calibration(job.spec)
    pictures = [Path(str(picture)) for picture in dataset.pictures]
    shares = divided(pictures, find_pictures([given_folder]) if given_folder else [])
    folder = output.with_suffix(".calibration")
    if shares.calibration and folder.exists():
        raise DetcError(f"{folder} exists already: remove it, or choose another name with `-o`")
    lab, stopped = Laboratory(job, dataset, shares.search, options or Options()), None
    with tempfile.TemporaryDirectory() as scratch:
        # Under its final name, which a compiled model records.
        (copies := Path(scratch, folder.name)).mkdir()
        for number, path in enumerate(shares.calibration):
            shutil.copyfile(path, copies / f"{number:02}{path.suffix}")
        calibration = {_CALIBRATION: str(copies)} if shares.calibration else {}
        search = Search(lab, shares.judging, calibration, until, precisions, tightens_bounds)
        try:
            for better in search.improvements():
                if _CALIBRATION in better.settings:
                    with files.writing(folder):
                        shutil.copytree(copies, folder, dirs_exist_ok=True)
                text = _text(better, lab.target.precisions[0], spec, output, shares)
                files.write_atomically(output, text.encode())
        except OutOfTime:
            stopped = "The time ran out, so a faster result may exist: raise `--minutes`."
        except KeyboardInterrupt:
            stopped = "The search was interrupted, so a faster result may exist."
    return Tuned(search, shares, lab.target, lab.backend, stopped)


def _text(best: Trial, widest: str, spec: Path, output: Path, shares: Shares) -> str:
    settings = dict(best.settings)
    if _CALIBRATION in settings:
        settings[_CALIBRATION] = output.with_suffix(".calibration").name
    speed = "Its speed was not measured."
    if best.speed is not None:
        speed = f"It ran at {best.speed:.2f} times the speed of {widest}."
    header = textwrap.wrap(f"Made by `detc tune`. {speed} {_how_it_was_judged(shares)}", 98)
    parts = [
        "".join(f"# {line}\n" for line in header),
        f"extend {quoted(relative(spec, output))}\n",
        write_spec(Settings.model_validate(nest(settings))),
    ]
    return "\n".join(filter(None, parts))
