"""Source text, and places in it."""

import json
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)
    folder: Path = Path()
    """What the paths written in the text are relative to."""


@dataclass(frozen=True)
class Span:
    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line_text(self) -> str:
        text, first = self.source.text, self.start - self.column + 1
        end = text.find("\n", first)
        return text[first : end if end >= 0 else None]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


def decode(data: bytes) -> str:
    """Text as editors save it: UTF-8, UTF-16 or UTF-32, and any line ending."""
    return with_plain_newlines(data.decode(json.detect_encoding(data)))


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
