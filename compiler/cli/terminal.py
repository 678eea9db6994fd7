"""All that the commands print. Results go to standard output, and the rest to standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import IntEnum
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Backend = Annotated[
    str | None,
    typer.Option(help="onnxruntime (the default), cuda, openvino, tensorrt or tensorrt_rtx."),
]

_COUNTER_SECONDS = 5

# Controls, bidirectional overrides and the stand-ins for a file name's undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3


def plain(text: object) -> str:
    """Names from specs, models and folders must not be able to drive the terminal."""
    escaped = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object) -> None:
    print(plain(text), flush=True)


def complain(text: object) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def say_json(data: Any) -> None:
    # JSON has no word for infinity, so a second pass turns it into null.
    finite = json.loads(json.dumps(data), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2), flush=True)


def report(result: Any, *, as_json: bool) -> None:
    if as_json:
        say_json(result.to_dict())
    else:
        say(result)


@contextmanager
def progress() -> Iterator[None]:
    """Shows what detc logs as it works: on one changing line in a terminal, else line by line."""
    from rich.console import Console
    from rich.text import Text

    console, logger = Console(stderr=True), logging.getLogger("detc")
    status = console.status("") if console.is_terminal and sys.stdout.isatty() else None
    shown: dict[str, float] = {}

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if status:
                status.update(Text(plain(record.getMessage())))
            elif record.created > shown.get(record.msg, 0) + _COUNTER_SECONDS:
                complain(f"{record.getMessage()}...")
                shown[record.msg] = record.created

    handler, level, propagate = Handler(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with status or nullcontext():
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
