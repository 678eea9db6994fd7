"""Source text, and places in it."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_HALVES: dict[tuple[bool, ...], str] = {(False, True): "utf-16-le", (True, False): "utf-16-be"}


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
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    # Without a mark, a first letter in ASCII shows which half of UTF-16 is the zero.
    zeros = tuple(byte == 0 for byte in data[:2])
    encoding = encoding or _HALVES.get(zeros, "utf-8-sig")
    text = data.decode(encoding)
    if "\0" in text:
        raise UnicodeError("not text")
    return text.replace("\r\n", "\n").replace("\r", "\n")
