"""Takes a broken item out of the text, so that parsing can go on to the next error."""

import re
from collections.abc import Sequence

from lark import Token

from detc.grammar.lexing import Cursor

# Strings and comments come first, so that what is inside them is not taken for structure.
_LANDMARKS = re.compile(
    r""""[^"\n]*"|'[^'\n]*'|#.*|(?P<open>[(\[])|(?P<close>[)\]])|(?P<end>\}|\b\w+[ \t]*\{)"""
    r"|(?P<item>\n(?=[ \t]*\w+[ \t]*[=(]))"
)


def repair(text: str, seen: Sequence[Token]) -> str | None:
    """The same text but for blanks or a `}`, so that places hold. `seen` led up to the error."""
    if [token.type for token in seen[-2:]] == ["WORD", "LBRACE"]:
        return _close_block(text, seen[-2].start_pos or 0)
    cursor, start = Cursor(), None
    for token in seen:
        if token.type == "LBRACE" and not cursor.blocks:
            start = token.end_pos
        elif cursor.blocks and cursor.starts_item(token):
            start = token.start_pos
        elif (
            token.type == "RBRACE"
            and cursor.blocks
            and not cursor.brackets
            and cursor.last not in ("EQUAL", "WORD")
        ):
            start = None
        cursor.advance(token)
    if start is None:
        return None
    end = _next_item(text, start)
    mended = text[:start] + re.sub(r"[^\n]", " ", text[start:end]) + text[end:]
    return mended if mended != text else None


def _close_block(text: str, next_block: int) -> str | None:
    before = text[:next_block]
    comment = "#" in before[:-1].rpartition("\n")[2]
    return None if comment or not before[-1:].isspace() else f"{before[:-1]}}}{text[next_block:]}"


def _next_item(text: str, start: int) -> int:
    """The next line that starts one, outside brackets unless those never close."""
    depth, inside = 0, None
    for mark in _LANDMARKS.finditer(text, start):
        depth += {"open": 1, "close": -1}.get(mark.lastgroup or "", 0)
        if mark.lastgroup == "end":
            return inside if depth > 0 and inside is not None else mark.start()
        if mark.lastgroup == "item" and depth <= 0:
            return mark.start()
        if mark.lastgroup == "item" and inside is None:
            inside = mark.start()
    return len(text)
