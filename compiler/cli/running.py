"""The `run` command."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import AsJson, Backend, Fit, FitChoice, Status
from detc.compiler.verification.reporting.report import count
from detc.runtime import contract, files
from detc.runtime.errors import DetcError
from detc.runtime.progress import announce

if TYPE_CHECKING:
    from detc.runtime.folders import Outcome

_RAY_ADDRESS = re.compile(r"auto|local|ray://.+|[\w.\[\]:-]+:[0-9]+")


def run(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Pictures or folders.")],
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the detections into this folder.")
    ] = None,
    coco: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write COCO results to this file.")
    ] = None,
    fit: Fit = FitChoice.auto,
    backend: Backend = None,
    ray: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Spread the work over a Ray cluster.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Detect objects in pictures."""
    from detc.runtime import cluster, folders, inputs, pictures, stored
    from detc.runtime.session import Session

    paths = list(dict.fromkeys(pictures.find_pictures(images)))
    drawings = _drawing_paths(paths, draw) if draw else {}
    failed, told = 0, False
    with ExitStack() as stack:
        stack.enter_context(showing_progress())
        announce("Loading the model")
        threads = 0 if ray is None else 1  # a Ray actor has one of the cluster's cores
        session = Session(stored.read_model(model), backend, threads)
        work = folders.Work(
            session, inputs.fit_for(session.metadata, fit.value), bool(coco), bool(draw)
        )
        save = stack.enter_context(_coco_file(coco, model, paths)) if coco else None
        show = stack.enter_context(_json_list(terminal.write)) if as_json else None
        outcomes = work(paths) if ray is None else cluster.spread(work, paths, ray or None)
        for number, outcome in enumerate(outcomes, 1):
            announce("Detecting in picture", number, len(paths))
            if outcome.fitted and not told:
                size = f"{session.metadata.input.height}x{session.metadata.input.width}"
                terminal.complain(f"note: fitting pictures to the model's {size} with `{work.fit}`")
                told = True
            if outcome.error:
                failed += 1
            _tell(outcome, show)
            if save:
                for record in outcome.coco:
                    save(record)
            if outcome.drawing:
                files.write_atomically(drawings[outcome.path], outcome.drawing)
            if terminal.unread.is_set() and not (coco or draw):
                break
    if draw and not as_json:
        terminal.say(f"drew {count(len(paths) - failed, 'picture')} into {draw}")
    if failed:
        terminal.complain(f"error: {failed} of {count(len(paths), 'picture')} could not be read")
        raise typer.Exit(Status.BAD_INPUT)


def with_ray_address(arguments: list[str]) -> list[str]:
    """typer has no option whose value may be left out, so a bare `--ray` is given an empty one."""
    return [
        "--ray=" if word == "--ray" and not _RAY_ADDRESS.fullmatch(following) else word
        for word, following in itertools.pairwise([*arguments, ""])
    ]


def _tell(outcome: Outcome, show: Callable[[Any], None] | None) -> None:
    if outcome.error:
        terminal.complain(f"error: {outcome.error}")
    if outcome.limits_hit:
        advice = contract.advice(outcome.limits_hit)
        terminal.complain(f"warning: {outcome.path}: a static bound was hit: {advice}")
    if show:
        found = {"limits_hit": outcome.limits_hit, "detections": outcome.detections}
        show({"picture": str(outcome.path), "error": outcome.error} | found)
    elif not outcome.error:
        terminal.say("\n".join(_table(outcome)))


def _table(outcome: Outcome) -> Iterator[str]:
    yield f"{outcome.path}: {count(len(outcome.detections), 'detection')}"
    if outcome.detections:
        yield "  score      x1      y1      x2      y2  class"
    for row in outcome.detections:
        yield f"  {row['score']:.3f}{''.join(f'{side:8.1f}' for side in row['box'])}  {row['name']}"


@contextmanager
def _json_list(write: Callable[[str], object]) -> Iterator[Callable[[Any], None]]:
    """Writes each item as it comes, on a line of its own."""
    empty = True

    def add(item: Any) -> None:
        nonlocal empty
        write(f"{'[' if empty else ','}{terminal.to_json(item)}\n")
        empty = False

    yield add
    write("[]\n" if empty else "]\n")


@contextmanager
def _coco_file(path: Path, model: Path, pictures: list[Path]) -> Iterator[Callable[[Any], None]]:
    from detc.runtime.coco import image_id
    from detc.runtime.stored import sidecar

    files.require_writable(path, [model, sidecar(model), *pictures])
    owners: dict[object, Path] = {}
    for picture in pictures:
        if (other := owners.setdefault(image_id(picture), picture)) != picture:
            raise DetcError(f"{other} and {picture} would share one `image_id`: rename one")
    with files.replacing(path) as write, _json_list(lambda text: write(text.encode())) as add:
        yield add


def _drawing_paths(paths: list[Path], folder: Path) -> dict[Path, Path]:
    """Each picture's own name as a PNG, numbered where two share one."""
    if any(parent.resolve() == folder.resolve() for parent in {path.parent for path in paths}):
        raise DetcError(f"{folder} holds the pictures themselves: draw into another folder")
    taken: set[str] = set()
    drawings = {}
    for path in paths:
        name, number = path.stem, 1
        while name.casefold() in taken:
            number += 1
            name = f"{path.stem}-{number}"
        taken.add(name.casefold())
        drawings[path] = folder / f"{name}.png"
    if linked := {p.resolve() for p in paths} & {p.resolve() for p in drawings.values()}:
        raise DetcError(f"{min(linked)} is one of the pictures: draw into another folder")
    files.require_writable(drawings[paths[0]])
    return drawings
