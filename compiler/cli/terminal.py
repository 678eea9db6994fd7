"""All that the commands print. Results go to standard output, and the rest to standard error."""

import json
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any

import typer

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


@contextmanager
def progress() -> Iterator[None]:
    """Shows what detc logs as it works: on one changing line in a terminal, else line by line."""
    logger = logging.getLogger("detc")
    with ExitStack() as stack:
        handler = _Handler(_bar(stack) if sys.stderr.isatty() else None)
        stack.callback(logger.removeHandler, handler)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, logger, "propagate", logger.propagate)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        yield


def _bar(stack: ExitStack) -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    return stack.enter_context(bar)


class _Handler(logging.Handler):
    """A message that ends in `%d of %d` fills the bar."""

    def __init__(self, bar: Any) -> None:
        super().__init__()
        self._bar = bar
        self._shown: dict[str, float] = {}
        self._task: tuple[str, object] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if self._bar is not None:
            self._advance(record)
        elif record.created > self._shown.get(record.msg, 0) + _COUNTER_SECONDS:
            complain(f"{record.getMessage()}...")
            self._shown[record.msg] = record.created

    def _advance(self, record: logging.LogRecord) -> None:
        counts = record.msg.endswith("%d of %d") and isinstance(record.args, tuple)
        done, total = list(record.args or ())[-2:] if counts else (0, None)
        if self._task is None or self._task[0] != record.msg:
            if self._task:
                self._bar.remove_task(self._task[1])
            self._task = (record.msg, self._bar.add_task("", total=total))
        self._bar.update(self._task[1], description=plain(record.getMessage()), completed=done)
