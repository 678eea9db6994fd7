"""Lays a spec out in one way. Only spacing, separators and quotes change: never a word."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from lark import Token

from detc.grammar.lexing import COMMENT, Cursor, string_value, tokens
from detc.grammar.source import Source

_INDENT = "  "
_NO_SPACE_BEFORE = {"COMMA", "LPAR", "RPAR", "CLOSE"}
_NO_SPACE_AFTER = {"LPAR", "OPEN"}
_CLOSERS = {"RPAR", "CLOSE", "RBRACE"}


@dataclass
class _Line:
    depth: int = 0
    code: str = ""
    comment: str = ""


def format_source(source: Source) -> str:
    """The source must parse. Line breaks inside brackets stay, as do single blank lines."""
    return "".join(f"{line}\n" for line in _aligned(_lines(list(tokens(source.text)))))


def _lines(stream: list[Token]) -> list[_Line]:
    lines: list[_Line] = []
    cursor, previous = Cursor(), None
    for token, following in zip(stream, [*stream[1:], None], strict=False):
        starts_item, code_before = cursor.starts_item(token), cursor.last
        depth = cursor.blocks + cursor.brackets - (token.type in _CLOSERS)
        needless = _is_needless(token, following, cursor)
        cursor.advance(token)
        gap = 0 if previous is None else (token.line or 0) - (previous.line or 0)
        previous = token
        if needless:
            continue
        if token.type == COMMENT and not gap and lines and not lines[-1].comment:
            lines[-1].comment = token.rstrip()
            continue
        own_line = starts_item or token.type in (COMMENT, "RBRACE")
        if (
            not lines
            or own_line
            or lines[-1].comment
            or (gap and cursor.brackets + (token.type in _CLOSERS))
        ):
            after_block = (
                depth == 0
                and code_before in ("RBRACE", "STRING")
                and bool(lines and lines[-1].code)
            )
            at_edge = token.type in _CLOSERS or lines[-1].code.endswith("{") if lines else True
            if lines and (after_block or gap > 1) and not at_edge:
                lines.append(_Line())
            lines.append(_Line(depth))
        _append(lines[-1], token, code_before)
    return lines


def _is_needless(token: Token, following: Token | None, cursor: Cursor) -> bool:
    """A separator between items, or a trailing comma on the line of its bracket."""
    if token.type not in ("COMMA", "SEMICOLON"):
        return False
    closes = following is not None and following.type in _CLOSERS and following.line == token.line
    return closes or not cursor.brackets


def _append(line: _Line, token: Token, before: str) -> None:
    if token.type == COMMENT:
        line.comment = token.rstrip()
        return
    tight = not line.code or token.type in _NO_SPACE_BEFORE or before in _NO_SPACE_AFTER
    text = quoted(string_value(token)) if token.type == "STRING" else str(token)
    line.code += text if tight else f" {text}"


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _aligned(lines: list[_Line]) -> Iterator[str]:
    """The comments after neighbouring lines start in one column."""
    for trailing, group in itertools.groupby(lines, lambda line: bool(line.code and line.comment)):
        pairs = [(_INDENT * line.depth + line.code, line.comment) for line in group]
        width = max(len(code) for code, _ in pairs) + 2 if trailing else 0
        yield from (f"{code:{width or ''}}{comment}".rstrip() for code, comment in pairs)
