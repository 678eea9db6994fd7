"""Small helps for messages."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first row is the heading. A column with nothing under that is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]


def possessive(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"
