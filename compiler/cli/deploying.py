"""The commands that take a compiled model towards a target."""

from pathlib import Path
from typing import Annotated

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.terminal import AsJson, Status
from detc.runtime import files
from detc.runtime.errors import DetcError


def build(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A compiled ONNX file.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The engine. By default, the model's name, here."),
    ] = None,
    backend: Annotated[
        str | None, typer.Option(help="tensorrt or tensorrt_rtx. By default, the one installed.")
    ] = None,
    tf32: Annotated[
        bool, typer.Option("--tf32", help="Allow TF32, which rounds past the fp32 tolerances.")
    ] = False,
) -> None:
    """Build a TensorRT engine, and keep the model's metadata beside it."""
    from detc.runtime import engines, stored

    output = output or Path(f"{model.stem}.engine")
    files.require_writable(output, inputs=[model])
    source = stored.read_model(model)
    if source.library:
        raise DetcError(f"{model} is an engine already")
    with terminal.progress():
        engine = engines.build_from(source, backend, tf32=tf32)
    stored.write_engine(output, engine)
    size = f"{len(engine.data) / 1e6:.1f} MB"
    terminal.say(f"wrote {output} ({size}) and {stored.sidecar(output)}, with {engine.library}")


def inspect(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Any ONNX file.")],
    target: Annotated[
        str | None, typer.Option(help="By default the model's own, or else portable.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="The target's release, such as 10.3.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's inputs and outputs, and everything that a target would refuse."""
    from detc.compiler import inspection
    from detc.runtime.stored import read_onnx

    found = inspection.inspect(read_onnx(model), target, version)
    terminal.report(found, as_json=as_json)
    if found.blockers:
        raise typer.Exit(Status.FAILED)
