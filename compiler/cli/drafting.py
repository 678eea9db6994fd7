"""The command that writes a first spec."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import typer

from detc.compiler.cli import folders, terminal
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import Force
from detc.compiler.common import overwriting
from detc.compiler.common.maxima import MAX_SIDE
from detc.compiler.common.words import count
from detc.compiler.driver.compiled import Compiled
from detc.runtime.errors import DetcError
from detc.runtime.system import files, listing
from detc.runtime.system.progress import announce

Side = Annotated[
    int | None, typer.Option(min=1, max=MAX_SIDE, help="Of your pictures, if they have one size.")
]


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def init(
    checkpoint: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A checkpoint, an ONNX file, or a transformers model's name or folder.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The spec. By default, the model's name, here."),
    ] = None,
    height: Side = None,
    width: Side = None,
    images: Annotated[
        Path | None, _option("DIR", "Take the size from these pictures, and try specs on them.")
    ] = None,
    reference: Annotated[
        str | None, _option("FILE.py:NAME", "Judge the specs by your own function.")
    ] = None,
    predictions: Annotated[
        Path | None, _option("RESULTS.json", "Or by the COCO results that you saved.")
    ] = None,
    annotations: Annotated[
        Path | None, _option("PATH", "Or by a COCO file, or a folder of YOLO labels.")
    ] = None,
    draw: Annotated[Path | None, _option("DIR", "Draw the spec's detections into this.")] = None,
    classes: Annotated[
        Path | None, _option("FILE", "The class names: one a line, a data.yaml, or JSON.")
    ] = None,
    families: Annotated[
        list[Path] | None, _option("DIR", "For an ONNX file: a folder of your own families' specs.")
    ] = None,
    weights: Annotated[
        Path | None, _option("FILE", "For transformers: a checkpoint, such as Lightning's.")
    ] = None,
    processor: Annotated[
        str | None, _option("FOLDER", "For transformers: where the image processor is.")
    ] = None,
    weights_key: Annotated[
        str | None, typer.Option(help="Which model to take, where the file holds several.")
    ] = None,
    trust_pickle: Annotated[
        bool, typer.Option("--trust-pickle", help="Load a whole pickled model, running its code.")
    ] = False,
    force: Force = False,
) -> None:
    """Work out what a model is, and write a full, commented spec for it."""
    from detc.compiler.driver import drafting
    from detc.compiler.frontends.interface import MARK, DraftRequest

    output = output or Path(f"{PurePosixPath(checkpoint).stem}.det")
    inputs = [Path(checkpoint), classes, weights, annotations, predictions]
    overwriting.require_free(output, overwriting.EDITABLE, force=force, inputs=inputs)
    if not images and (reference or predictions or annotations or draw):
        raise DetcError("that option needs pictures: give them with `--images`")
    if images and draw and files.real(images) == files.real(draw):
        raise DetcError(f"{draw} holds the pictures themselves: draw into another folder")
    request = DraftRequest(
        checkpoint,
        output,
        (height or 480, width or 640),
        weights_key,
        trust_pickle,
        classes=classes,
        size_is_known=bool(height or width),
        weights=weights,
        processor=processor,
        families=families or (),
    )
    with showing_progress():
        request = drafting.with_pictures(request, images, terminal.complain) if images else request
        if height or width:
            size = height or request.size[0], width or request.size[1]
            request = replace(request, size=size, largest=None)
        checks = drafting.Checks(reference, predictions, annotations)
        found = drafting.draft(request, checks, compiles=bool(draw))
    files.write_atomically(output, found.text.encode())
    if request.largest and not re.search(r"(?m)^ *max_height =", found.text):
        height, width = request.size
        terminal.complain(
            f"note: the pictures differ in size, and this model takes one: {height}x{width} is "
            "the commonest. `run` and `verify` fit the others to it"
        )
    if found.evidence:
        terminal.say(*found.evidence, "")
    if images and draw and found.compiled:
        _draw(found.compiled, images, draw, force)
    terminal.say(
        f"wrote {output}. Read the lines marked `{MARK}`, then run:",
        f"  detc compile {output} --verify --images {images or 'PHOTOS'}",
    )


def _draw(compiled: Compiled, images: Path, folder: Path, force: bool) -> None:
    from detc.runtime.jobs.folders import Work
    from detc.runtime.jobs.session import Session
    from detc.runtime.model.stored import from_proto

    session = Session(from_proto(compiled.proto))
    names = listing.find_files([images], listing.PICTURES, recursive=False, outputs=[folder]).names
    drawn = 0
    with showing_progress(), folders.drawings(folder, names, force=force) as save:
        for outcome in Work(session, "auto", drawn=True)(names):
            if outcome.drawing:
                save(outcome)
                drawn += 1
                announce("Drawing picture", drawn, len(names))
    terminal.say(f"drew {count(drawn, 'picture')} into {folder}")
