"""The `run` command."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.terminal import AsJson, Backend, Status
from detc.runtime import contract, files
from detc.runtime.errors import DetcError

if TYPE_CHECKING:
    from detc.runtime import Detections, Detector
    from detc.runtime.inputs import Fitted
    from detc.runtime.pictures import Pixels

log = logging.getLogger(__name__)


class FitChoice(StrEnum):
    letterbox = "letterbox"
    stretch = "stretch"


def run(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Pictures or folders.")],
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the detections into this folder.")
    ] = None,
    fit: Annotated[
        FitChoice, typer.Option(help="For pictures of another size than the model's.")
    ] = FitChoice.letterbox,
    backend: Backend = None,
    as_json: AsJson = False,
) -> None:
    """Detect objects in pictures."""
    from detc.runtime import Detector
    from detc.runtime.pictures import find_pictures

    paths = list(dict.fromkeys(find_pictures(images)))
    drawings = _drawing_paths(paths, draw) if draw else {}
    records, done = [], 0
    with terminal.progress():
        log.info("Loading the model")
        detector = Detector(model, backend=backend)
        for path, pixels, found in _detect(detector, paths, fit):
            done += 1
            if as_json:
                records.append(_record(path, found))
            else:
                terminal.say(_table(path, found))
            if found.limits_hit:
                advice = contract.advice(found.limits_hit)
                terminal.complain(f"warning: {path}: a static bound was hit: {advice}")
            if drawings:
                _draw(drawings[path], pixels, found)
    if as_json:
        terminal.say_json(records)
    elif draw:
        terminal.say(f"drew {done} picture{'s' * (done != 1)} into {draw}")
    if done < len(paths):
        raise typer.Exit(Status.BAD_INPUT)


def _detect(
    detector: Detector, paths: list[Path], fit: FitChoice
) -> Iterator[tuple[Path, Pixels, Detections]]:
    """A picture that cannot be read is reported, and the others go on."""
    from detc.runtime.inputs import fit_picture
    from detc.runtime.pictures import load_picture

    form, told = detector._metadata.input, False
    batch: list[tuple[Path, Pixels, Fitted]] = []
    for number, path in enumerate(paths, 1):
        log.info("Detecting in picture %d of %d", number, len(paths))
        try:
            pixels = load_picture(path, form.channels)
            fitted = fit_picture(pixels, form, "stretch" if fit == "stretch" else "letterbox")
        except DetcError as error:
            terminal.complain(f"error: {error}")
        else:
            batch.append((path, pixels, fitted))
            if fitted.changed and not told:
                size = f"{form.height}x{form.width}"
                terminal.complain(f"note: fitting pictures to the model's {size} with `{fit}`")
                told = True
        if batch and (len(batch) == form.batch or number == len(paths)):
            results = detector._detect([item[2] for item in batch])
            yield from ((*item[:2], found) for item, found in zip(batch, results, strict=True))
            batch = []


def _drawing_paths(paths: list[Path], folder: Path) -> dict[Path, Path]:
    """Each picture's own name as a PNG, numbered where two share one."""
    if any(path.parent.resolve() == folder.resolve() for path in paths):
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
    files.require_writable(drawings[paths[0]])
    return drawings


def _draw(target: Path, pixels: Pixels, found: Detections) -> None:
    from detc.runtime.drawing import draw

    encoded = io.BytesIO()
    draw(pixels, found).save(encoded, "PNG", compress_level=3)
    files.write_atomically(target, encoded.getvalue())


def _table(path: Path, found: Detections) -> str:
    lines = [f"{path}: {len(found)} detection{'s' * (len(found) != 1)}"]
    if len(found):
        lines.append("  score      x1      y1      x2      y2  class")
    for score, box, name in zip(found.scores, found.boxes, found.names, strict=True):
        lines.append(f"  {score:.3f}{''.join(f'{corner:8.1f}' for corner in box)}  {name}")
    return "\n".join(lines)


def _record(path: Path, found: Detections) -> dict[str, Any]:
    columns = {
        "label": found.labels.tolist(),
        "name": found.names,
        "score": found.scores.tolist(),
        "box": found.boxes.tolist(),
    }
    if found.keypoints is not None and found.keypoint_scores is not None:
        columns["keypoints"] = found.keypoints.tolist()
        columns["keypoint_scores"] = found.keypoint_scores.tolist()
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"picture": str(path), "limits_hit": found.limits_hit, "detections": rows}
