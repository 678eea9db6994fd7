"""Tells whoever listens to the `detc` logger what is being done."""

import logging
from dataclasses import dataclass

log = logging.getLogger("detc")


@dataclass(frozen=True)
class Progress:
    task: str
    done: int = 0
    total: int | None = None

    def __str__(self) -> str:
        return self.task if self.total is None else f"{self.task} {self.done} of {self.total}"


def announce(task: str, done: int = 0, total: int | None = None) -> None:
    log.info(Progress(task, done, total))
