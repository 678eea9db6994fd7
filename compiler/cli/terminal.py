"""All that the commands print. Results go to standard output, and the rest to standard error."""

import errno
import json
import os
import re
import sys
import threading
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from detc.runtime.errors import DetcError, first_line, on_one_line
from detc.runtime.model.backends import BACKENDS, device_of

SpecPath = Annotated[Path, typer.Argument(metavar="SPEC", help="A .det file.")]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="An ONNX file, or what `build` made of one.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: postprocess.nms.iou=0.6"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Force = Annotated[
    bool, typer.Option("--force", help="Also replace files that may hold someone's work.")
]
Backend = Annotated[
    str | None, typer.Option(help=f"One of {', '.join(BACKENDS)}. By default, the first.")
]
Simulate = Annotated[
    bool, typer.Option("--simulate", help="Run a model for an NPU on its vendor's simulator.")
]
Threads = Annotated[
    int | None,
    typer.Option(min=1, help="For a CPU. By default, the cores that this process may use."),
]
Python = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The Python with Rockchip's toolkit, or DETC_RKNN_PYTHON."),
]

unread = threading.Event()
"""Set once a reader such as `head` has left. Work that also writes files goes on without it."""

# Controls, bidirectional overrides and the stand-ins for a file name's undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_READER_HAS_LEFT = (errno.EPIPE, errno.EIO)  # a pipe's, and a terminal's


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    CRASHED = 70  # sysexits.h's number for a program's own fault


def plain(text: object) -> str:
    """Names from specs, models and folders must not be able to drive the terminal."""
    escaped = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def say(*lines: object) -> None:
    write(_shown(lines))


def complain(*lines: object) -> None:
    with suppress(OSError):  # there is nowhere left to say so
        _print(sys.stderr, _shown(lines))


def _shown(lines: tuple[object, ...]) -> str:
    """A string is one line, whatever names are in it. A report lays out its own."""
    return "".join(f"{plain(on_one_line(x) if isinstance(x, str) else x)}\n" for x in lines)


def write(text: str) -> None:
    try:
        _print(sys.stdout, text)
    except OSError as error:
        if error.errno not in _READER_HAS_LEFT:
            raise DetcError(f"cannot write the standard output: {first_line(error)}") from error
        unread.set()


def _print(stream: TextIO, text: str) -> None:
    """After a failure, all that follows goes nowhere."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def open_closed_streams() -> None:
    """Or else the next file that is opened would get their number, and libraries' chatter."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115


def to_json(data: Any, indent: int | None = None) -> str:
    # JSON has no word for infinity, so a second pass turns it into null.
    return json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), indent=indent)


def say_json(data: Any) -> None:
    write(f"{to_json(data, indent=2)}\n")


def report(result: Any, *, as_json: bool) -> None:
    if as_json:
        say_json(result.to_dict())
    else:
        say(result)


def point_to_a_faster_target(written_for: str | None, backend: str) -> None:
    if written_for is None and device_of(backend) == "cpu":
        complain(f"note: on a CPU, a model compiled with `target = {backend}` runs faster")
