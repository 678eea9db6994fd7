"""The commands that help to write a spec."""

from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from detc.compiler.cli import terminal
from detc.compiler.loading.environment import require_torch
from detc.compiler.spec.values import MAX_SIDE
from detc.runtime import files
from detc.runtime.errors import DetcError


def init(
    checkpoint: Annotated[
        str, typer.Argument(metavar="CHECKPOINT", help='A file, or "hf://owner/repo/file".')
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The spec. By default, the checkpoint's name, here."),
    ] = None,
    height: Annotated[int, typer.Option(min=1, max=MAX_SIDE, help="Of your pictures.")] = 480,
    width: Annotated[int, typer.Option(min=1, max=MAX_SIDE, help="Of your pictures.")] = 640,
    weights_key: Annotated[
        str | None, typer.Option(help="Which model to take, where the file holds several.")
    ] = None,
    trust_pickle: Annotated[
        bool, typer.Option("--trust-pickle", help="Load a whole pickled model, running its code.")
    ] = False,
) -> None:
    """Work out a checkpoint's architecture, and write a full, commented spec for it."""
    output = output or Path(f"{PurePosixPath(checkpoint).stem}.det")
    if output.exists():
        raise DetcError(f"{output} exists already: remove it, or choose another name with `-o`")
    files.require_writable(output)
    with terminal.progress():
        require_torch()
        from detc.compiler.drafting import MARK, draft_spec

        size = (height, width)
        text = draft_spec(checkpoint, output, size, key=weights_key, trust_pickle=trust_pickle)
    files.write_atomically(output, text.encode())
    terminal.say(f"wrote {output}: read the lines marked {MARK} then run `detc compile {output}`")
