"""The commands that take a compiled model towards a target."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from detc.compiler.cli import terminal
from detc.runtime import files
from detc.runtime.errors import DetcError

log = logging.getLogger(__name__)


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
    library = backend or engines.installed_library(source.metadata.target)
    with terminal.progress():
        log.info("Building the engine with %s", library)
        half = source.metadata.precision == "fp16"
        engine = engines.build_engine(source.data, library, half=half, tf32=tf32)
    stored.write_engine(output, stored.StoredModel(engine, source.metadata, library))
    size = f"{len(engine) / 1e6:.1f} MB"
    terminal.say(f"wrote {output} ({size}) and {stored.sidecar(output)}, with {library}")
