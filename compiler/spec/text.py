"""The text files that users write: specs and class lists."""

import re
from pathlib import Path

from detc.grammar.source import decode
from detc.runtime import files
from detc.runtime.errors import DetcError

MAX_BYTES = 4 << 20
_QUOTED = re.compile("[\"'\u201c\u201e\u2018](.+)[\"'\u201d\u201c\u2019],?")


def read_text(path: Path) -> str:
    data = files.read(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise DetcError(f"{path} is over {MAX_BYTES >> 20} MB, too large for a spec or class list")
    try:
        return decode(data)
    except UnicodeError:
        raise DetcError(
            f"{path} is not UTF-8 text: is it the right file? Save it as UTF-8"
        ) from None


def read_class_names(path: Path) -> list[str]:
    """One name a line; a name's line number, from 0, is its label."""
    names = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if "" in names:
        line = names.index("") + 1
        raise DetcError(f"line {line} of {path} is empty: each line must name one class")
    if any("\0" in name for name in names):
        raise DetcError(f"{path} is not text: is it the right file?")
    quoted = [_QUOTED.fullmatch(name) for name in names]
    if all(quoted):  # pasted from a list in code
        return [match[1] for match in quoted if match]
    listed = all(name.endswith(",") for name in names[:-1] or names)
    return [name.removesuffix(",") for name in names] if listed else names
