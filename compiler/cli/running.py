"""The `run` command."""

from __future__ import annotations

import importlib.util
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detc.compiler.cli import results, signals, terminal, urls
from detc.compiler.cli.compiling import FitChoice
from detc.compiler.cli.destinations import Destinations
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import (
    AsJson,
    Backend,
    Force,
    ModelPath,
    Python,
    Simulate,
    Status,
    Threads,
)
from detc.compiler.common.words import count
from detc.runtime.errors import DetcError, UnreadablePicture
from detc.runtime.model import contract
from detc.runtime.model.backends import simulation_note
from detc.runtime.system import listing
from detc.runtime.system.progress import announce

if TYPE_CHECKING:
    from detc.runtime.jobs.folders import Outcome, Work

_RAY_ADDRESS = re.compile(r"auto|local|ray://.+|[\w.\[\]:-]+:[0-9]+")
_MUCH_SHRUNK = 2


_LIVE = Path("stream.mp4")
"""What a stream goes by in the files that are written."""


def _path_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def run(
    model: ModelPath,
    images: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Pictures, videos, folders, or a stream's URL."),
    ],
    draw: Annotated[Path | None, _path_option("DIR", "Draw the detections into this.")] = None,
    coco: Annotated[Path | None, _path_option("FILE", "Write COCO results.")] = None,
    annotations: Annotated[
        Path | None, _path_option("COCO.json", "Take the ids for `--coco` from these labels.")
    ] = None,
    csv: Annotated[Path | None, _path_option("FILE", "Write a row for each detection.")] = None,
    yolo: Annotated[Path | None, _path_option("DIR", "Write YOLO label files.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Keep only scores above this.")] = None,
    fit: Annotated[
        FitChoice,
        typer.Option(help="For pictures of another size. `auto` is what suits the model."),
    ] = FitChoice.auto,
    overlap: Annotated[
        float, typer.Option(help="The share that neighbouring tiles have.")
    ] = contract.OVERLAP,
    recursive: Annotated[bool, typer.Option("--recursive", help="Enter subfolders.")] = False,
    backend: Backend = None,
    ray: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Spread the work over a Ray cluster.")
    ] = None,
    as_json: AsJson = False,
    iou: Annotated[float | None, typer.Option(help="For NMS, if it is `adjustable`.")] = None,
    ca_file: Annotated[
        Path | None, _path_option("FILE", "Trust this CA's certificate, for a stream.")
    ] = None,
    force: Force = False,
    simulate: Simulate = False,
    python: Python = None,
    threads: Threads = None,
) -> None:
    """Detect objects in pictures and videos."""
    from detc.runtime.jobs.folders import Work, lanes_for
    from detc.runtime.jobs.session import Session
    from detc.runtime.model import stored
    from detc.runtime.pictures import inputs, streams
    from detc.runtime.runners.options import Options

    url = next(filter(streams.is_url, images), None)
    wanted = Destinations(draw, coco, annotations, csv, yolo, force, is_live=bool(url))
    ray = ray and urls.revealed(ray)
    if url and (len(images) > 1 or ray is not None):
        raise DetcError("a stream never ends, so give its URL alone, and without `--ray`")
    names = {_LIVE: _LIVE} if url else _find(list(map(Path, images)), wanted, recursive=recursive)
    wanted.require_writable([model, stored.sidecar(model), *names])
    way = inputs.checked_fit(fit.value)
    with ExitStack() as stack:
        stack.enter_context(showing_progress())
        announce("Loading the model")
        by_default = 0 if ray is None else 1  # a Ray actor has one of the cluster's cores
        lanes = 1 if url or ray is not None else lanes_for(list(names), way)
        options = Options(threads or by_default, lanes, simulate=simulate, python=python)
        session = Session(stored.read_model(model), backend, options)
        if simulate:
            terminal.complain(f"note: {simulation_note(session.backend)}")
        work = Work(session, way, bool(coco), bool(draw), overlap, threshold, iou, bool(yolo))
        frame = session.metadata.input
        stream = streams.Stream(urls.revealed(url), frame, ca_file) if url else None
        sinks = wanted.open(stack, names, work.finder.session.metadata, recursive=recursive)
        show = stack.enter_context(results.json_list(terminal.write)) if as_json else None
        teller = _Teller(work, list(names), show, stream.name if stream else None)
        if stream:  # a signal is how it ends
            stack.enter_context(suppress(KeyboardInterrupt, signals.Terminated))
        for outcome in work.live(stream, _LIVE) if stream else _outcomes(work, list(names), ray):
            with signals.postponed():
                for save in () if outcome.error else sinks:
                    save(outcome)
                teller.tell(outcome)
            if terminal.unread.is_set() and not sinks:
                break
    if stream:
        again = count(stream.reconnections, "time")
        dropped = f"{stream.dropped:,} of {count(stream.received, 'frame')}"
        terminal.complain(f"note: dropped {dropped} to keep up, and reconnected {again}")
    noun = "file" if any(map(listing.is_video, names)) else "picture"
    if not as_json and (teller.read or not stream):
        wanted.say_what_was_written(count(len(teller.read), noun))
    terminal.point_to_a_faster_target(session.metadata.backend, session.backend)
    if failed := len(teller.failed):
        terminal.complain(f"error: {failed} of {count(len(names), noun)} could not be read")
        raise typer.Exit(Status.BAD_INPUT)
    if teller.has_hit_a_bound:
        raise typer.Exit(Status.INCONCLUSIVE)


def with_ray_address(arguments: list[str]) -> list[str]:
    """typer has no option whose value may be left out, so a bare `--ray` is given an empty one."""
    return [
        "--ray=" if word == "--ray" and not _RAY_ADDRESS.fullmatch(following) else word
        for word, following in itertools.pairwise([*arguments, ""])
    ]


def _find(images: list[Path], wanted: Destinations, *, recursive: bool) -> results.Names:
    outputs = filter(None, (wanted.draw, wanted.yolo))
    reads_video = importlib.util.find_spec("av") is not None
    suffixes = listing.PICTURES | listing.VIDEOS if reads_video else listing.PICTURES
    found = listing.find_files(images, suffixes, recursive=recursive, outputs=outputs)
    if found.omissions:
        way_in = ": `--recursive` enters subfolders" if found.subfolders and not recursive else ""
        terminal.complain(f"note: {found.omissions}{way_in}")
    return found.names


def _outcomes(work: Work, paths: list[Path], ray: str | None) -> Iterator[Outcome]:
    """A video is decoded in order, and so stays in this process."""
    from detc.runtime.jobs import cluster

    if ray is None:
        yield from work(paths)
        return
    for is_video, group in itertools.groupby(paths, listing.is_video):
        run_of_paths = list(group)
        yield from (
            work(run_of_paths) if is_video else cluster.spread(work, run_of_paths, ray or None)
        )


class _Teller:
    def __init__(
        self, work: Work, paths: list[Path], show: Callable[[Any], None] | None, stream: str | None
    ) -> None:
        self._work, self._show, self._stream = work, show, stream
        self._numbers = {path: number for number, path in enumerate(paths, 1)}
        self._said: set[object] = set()
        self.read: set[Path] = set()
        self.failed: set[Path] = set()
        self.has_hit_a_bound = False

    def tell(self, outcome: Outcome) -> None:
        (self.failed if outcome.error else self.read).add(outcome.path)
        self.has_hit_a_bound |= bool(outcome.limits_hit)
        if outcome.seconds is None or outcome.frame is None:
            announce("Detecting in picture", self._numbers[outcome.path], len(self._numbers))
        else:
            announce(f"Detecting in {outcome.path.name}, frame", outcome.frame + 1, outcome.frames)
        name = self._stream or str(outcome.path)
        for remark in self._remarks(outcome, name):
            if remark not in self._said:
                self._said.add(remark)
                terminal.complain(remark)
        if self._show:
            self._show(_record(outcome, name))
        elif not outcome.error:
            terminal.say(*_table(outcome, name))

    def _remarks(self, outcome: Outcome, name: str) -> Iterator[str]:
        from detc.runtime.pictures.inputs import fit_for

        frame = (about := self._work.session.metadata).input
        if outcome.fitted:
            size = f"{frame.height}x{frame.width}"
            how = "tile" if outcome.is_tiled else fit_for(about, self._work.fit)
            yield f"note: fitting pictures to the model's {size} with `{how}`"
        if outcome.shrunk_by > _MUCH_SHRUNK:
            yield "note: small objects may be lost in so much shrinking: `--fit tile` keeps them"
        yield from (f"warning: {name}: {warning}" for warning in outcome.warnings)
        if outcome.error:
            yield f"error: {_error(outcome, name)}"
        if outcome.limits_hit:
            advice = contract.advice(outcome.limits_hit)
            yield f"warning: {name}: a static bound was hit: {advice}"


def _error(outcome: Outcome, name: str) -> str | None:
    return outcome.problem and str(UnreadablePicture(name, outcome.problem))


def _record(outcome: Outcome, name: str) -> dict[str, Any]:
    record: dict[str, Any] = {"picture": name, "error": _error(outcome, name)}
    if outcome.frame is not None:
        record |= {"frame": outcome.frame, "seconds": outcome.seconds}
    return record | {"limits_hit": outcome.limits_hit, "detections": outcome.detections}


def _table(outcome: Outcome, name: str) -> Iterator[str]:
    place = name if outcome.frame is None else f"{name}, frame {outcome.frame}"
    when = "" if outcome.seconds is None else f" at {outcome.seconds:.2f} s"
    yield f"{place}{when}: {count(len(outcome.detections), 'detection')}"
    if outcome.detections:
        yield "  score      x1      y1      x2      y2  class"
    for row in outcome.detections:
        yield f"  {row['score']:.3f}{''.join(f'{side:8.1f}' for side in row['box'])}  {row['name']}"
