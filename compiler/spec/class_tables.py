"""Class names in a table, as spreadsheets and data frames save one. A doubtful one is refused."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from detc.runtime.errors import DetcError

Numbered = list[tuple[str, str]]
"""Each label, with its name."""

_SEPARATORS = "\t;,"
_EXCELS_HINT = re.compile(r"sep=(.)")
_WHOLE = re.compile(r"([0-9]{1,6})(\.0*)?")
_IN_A_NUMBER = re.compile("[0-9]+,[0-9]")
_OF_NAMES = re.compile(r"((class|label|category|display)[ _]?)?names?", re.IGNORECASE)
_OF_CLASSES = re.compile(r"class(es)?|labels?|categor(y|ies)", re.IGNORECASE)
_OF_A_LIST = re.compile(r"(class|label|category)[ _]?names?|classes|labels|names", re.IGNORECASE)
_OF_LABELS = re.compile(r"((class|label|category)[ _]?)?(id|index|idx|number|no\.?|#)", re.I)
_ONE_A_LINE = "write only the names, one to a line, in a .txt file"


@dataclass(frozen=True)
class _Column:
    title: str
    cells: Sequence[str]

    @property
    def is_numbers(self) -> bool:
        return all(map(_WHOLE.fullmatch, self.cells))

    @property
    def is_another_order(self) -> bool:
        """Whether its numbers could be the labels, and would then move the names."""
        numbers = [int(float(cell)) for cell in self.cells]
        counted = list(range(first := min(*numbers, 1), first + len(numbers)))
        return sorted(numbers) == counted != numbers


def read_table(path: Path, lines: list[str]) -> Numbered | None:
    """None if the lines are no table."""
    cells = _by_column(path, lines)
    if cells is None or len(cells) == 1:
        listed = list(cells[0]) if cells else lines
        _require_no_heading(path, listed)
        return None if listed == lines else [(str(n), name) for n, name in enumerate(listed)]
    has_titles = _has_titles(cells)
    columns = [
        _Column(its_cells[0], its_cells[1:]) if has_titles else _Column("", its_cells)
        for its_cells in cells
    ]
    names = _names_among(path, columns)
    labels = _labels_among(
        path, [column for column in columns if column.is_numbers and column is not names]
    )
    return list(zip(labels or map(str, range(len(names.cells))), names.cells, strict=True))


def _is_a_sheet(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def _require_no_heading(path: Path, names: Sequence[str]) -> None:
    """In a text file, `name` is likelier to be a class, as of a form's fields."""
    first, is_a_heading = names[0], bool(_OF_A_LIST.fullmatch(names[0]))
    if _is_a_sheet(path):
        is_from_pandas = first == "0" and not any(map(str.isdecimal, names[1:]))
        is_a_heading |= is_from_pandas or _is_a_title(first)
    if is_a_heading and len(names) > 1:
        raise DetcError(f"`{first}` in {path} may be a heading or a class: {_ONE_A_LINE}")


def _is_a_title(cell: str) -> bool:
    return bool(_OF_NAMES.fullmatch(cell) or _OF_CLASSES.fullmatch(cell))


def _by_column(path: Path, lines: list[str]) -> list[tuple[str, ...]] | None:
    hint = _EXCELS_HINT.fullmatch(lines[0]) if len(lines) > 1 else None
    lines = lines[1:] if hint else lines
    first_cells = re.split(f"[{_SEPARATORS}]", lines[0])
    has_titles = len(first_cells) > 1 and any(map(_is_a_title, first_cells))
    is_declared = bool(hint) or has_titles or _is_a_sheet(path)
    if not is_declared and (len(lines) < 2 or all(map(_IN_A_NUMBER.match, lines))):  # as `1,5 l`
        return None
    ended = [f"{line}\n" for line in lines]  # a quoted cell may go on in the next
    for separator in hint[1] if hint else _SEPARATORS:
        rows = list(csv.reader(ended, delimiter=separator, skipinitialspace=True))
        if len(widths := set(map(len, rows))) == 1 and widths != {1}:
            every = (tuple(map(str.strip, column)) for column in zip(*rows, strict=True))
            filled = [column for column in every if any(column)]
            return filled if filled and (is_declared or not _are_phrases(lines, filled)) else None
    if not is_declared:
        return None
    rows = list(csv.reader(ended))
    if any(any(row[1:]) for row in rows) or (has_titles and len(rows[0]) == 1):
        raise DetcError(f"the rows of {path} differ in their number of columns: {_ONE_A_LINE}")
    return [tuple(row[0].strip() for row in rows)]


def _are_phrases(lines: list[str], columns: list[tuple[str, ...]]) -> bool:
    """Such as `tabby, tabby cat`, or names with a comma after each."""
    has_numbers = any(_WHOLE.fullmatch(column[-1]) for column in columns)
    return len(columns) < 2 or (all(", " in line for line in lines) and not has_numbers)


def _has_titles(columns: list[tuple[str, ...]]) -> bool:
    if len(columns[0]) < 2:
        return False
    if numbers := [column for column in columns if all(map(_WHOLE.fullmatch, column[1:]))]:
        return any(not _WHOLE.fullmatch(column[0]) for column in numbers)
    return any(_is_a_title(column[0]) for column in columns)


def _names_among(path: Path, columns: list[_Column]) -> _Column:
    words = [column for column in columns if not column.is_numbers]
    for found in (_titled(columns, _OF_NAMES), _titled(words, _OF_CLASSES), words, columns):
        if len(found) == 1:
            return found[0]
    raise DetcError(f"detc cannot tell which column of {path} has the names: head that one `name`")


def _labels_among(path: Path, numbers: list[_Column]) -> list[str] | None:
    """Other columns of numbers, such as counts or colours, have other titles."""
    found = _titled(numbers, _OF_LABELS) or _titled(numbers, _OF_CLASSES)
    found = found or [column for column in numbers if not column.title]
    is_in_doubt = not found and any(column.is_another_order for column in numbers)
    if is_in_doubt or len({column.cells for column in found}) > 1:
        raise DetcError(f"detc cannot tell which column of {path} has the ids: head that one `id`")
    return [cell.partition(".")[0] for cell in found[0].cells] if found else None


def _titled(columns: list[_Column], title: re.Pattern[str]) -> list[_Column]:
    return [column for column in columns if title.fullmatch(column.title)]
