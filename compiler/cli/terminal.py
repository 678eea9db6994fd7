"""All that the commands print. Results go to standard output, and the rest to standard error."""

import json
import os
import re
import sys
import threading
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class FitChoice(StrEnum):
    auto = "auto"
    letterbox = "letterbox"
    stretch = "stretch"


Fit = Annotated[
    FitChoice,
    typer.Option(help="For pictures of another size. `auto` is the way the model was trained."),
]
SpecPath = Annotated[Path, typer.Argument(metavar="SPEC", help="A .det file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: postprocess.nms.iou=0.6"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Backend = Annotated[
    str | None,
    typer.Option(help="onnxruntime (the default), cuda, openvino, tensorrt or tensorrt_rtx."),
]

unread = threading.Event()
"""Set once a reader such as `head` has left. Work that also writes files goes on without it."""

# Controls, bidirectional overrides and the stand-ins for a file name's undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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


def say(text: object) -> None:
    write(f"{plain(text)}\n")


def complain(text: object) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def write(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        unread.set()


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
