"""How a command ends when it is told to: by unwinding, so that it can put its files in order."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SHELLS_BASE = 128
STATUSES = {_SHELLS_BASE + number for number in (signal.SIGINT, *_ENDINGS)}


class Terminated(SystemExit):
    """What KeyboardInterrupt is for Ctrl-C."""


@contextmanager
def unwinding() -> Iterator[None]:
    """By default the process would end on the spot."""

    def unwind(number: int, _: object) -> None:
        raise Terminated(_SHELLS_BASE + number)

    with _handled(_ENDINGS, unwind):
        yield


@contextmanager
def postponed() -> Iterator[None]:
    """So that no record is left half written. A second signal does not wait."""
    waiting: list[int] = []

    def wait(number: int, _: object) -> None:
        if waiting:
            raise Terminated(_SHELLS_BASE + waiting.pop())
        waiting.append(number)

    with _handled([signal.SIGINT, *_ENDINGS], wait):
        yield
    if waiting:
        signal.raise_signal(waiting[0])


@contextmanager
def _handled(numbers: list[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Those that are ignored stay so, as `nohup` intends."""
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, former_handler in earlier.items():
            signal.signal(number, former_handler)
