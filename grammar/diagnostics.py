"""A diagnostic is data: a place, a cause and a way out. This is its one renderer."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from detc.grammar.source import Span

_CONTEXT = 100
_CHOICES_SHOWN = 12


@dataclass(frozen=True)
class Diagnostic:
    message: str
    span: Span | None = None
    hint: str = ""
    severity: Literal["error", "warning"] = "error"
    replacement: str | None = None
    """What the hint proposes in place of the span's text."""

    def __str__(self) -> str:
        return f"{self.severity}: {self.body}"

    @property
    def body(self) -> str:
        if self.span is None:
            lines = [self.message, f"  {self.hint}"] if self.hint else [self.message]
        else:
            lines = [self.message, *_excerpt(self.span, self.hint)]
        return "\n".join(line.replace("\n", "\\n") for line in lines)  # a name may hold one


def one_line(found: Diagnostic) -> str:
    """The form that editors and CI logs link to a place."""
    hint = f" ({found.hint})" if found.hint else ""
    return f"{found.span or 'detc'}: {found.severity}: {found.message}{hint}"


def _excerpt(span: Span, hint: str) -> list[str]:
    gutter = " " * len(str(span.line))
    line, column = span.line_text.replace("\t", " "), span.column - 1
    before = line[max(0, column - _CONTEXT) : column]
    rest = line[column : column + _CONTEXT]
    carets = "^" * max(1, _columns(rest[: span.end - span.start]))
    return [
        f"{gutter}--> {span}",
        f"{gutter} |",
        f"{span.line} | {before}{rest}".rstrip(),
        f"{gutter} | {' ' * _columns(before)}{carets} {hint}".rstrip(),
    ]


def _columns(text: str) -> int:
    """How wide a terminal draws the text."""
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def closest(word: str, known: Iterable[str]) -> str | None:
    by_case = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(word.casefold(), by_case, n=1)
    return by_case[close[0]] if close else None


def respelt(found: Diagnostic, word: str, known: Iterable[str]) -> Diagnostic:
    """With `suggest`'s hint for a word in its span, and the span's text as that would have it."""
    options = list(known)
    hinted = replace(found, hint=suggest(word, options))
    if found.span is None or (close := closest(word, options)) is None:
        return hinted
    text, count = re.subn(rf"(?<!\w){re.escape(word)}(?!\w)", lambda _: close, found.span.text)
    return replace(hinted, replacement=text if count == 1 else None)


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint naming the closest known word, or else all of them."""
    options = list(known)
    if close := closest(word, options):
        return f"did you mean `{close}`?"
    shown = [f"`{option}`" for option in options[:_CHOICES_SHOWN]]
    if len(options) > _CHOICES_SHOWN:
        shown.append("...")
    return f"choose from {', '.join(shown)}" if options else ""
