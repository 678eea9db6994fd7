"""What the servers' packages share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from detc.runtime.errors import DetcError


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]
    """By their paths inside the output folder."""
    notes: list[str] = field(default_factory=list)
    derived: dict[str, str] = field(default_factory=dict)
    """What the server makes of one of the files, and would go on using after that has changed."""


def labels(names: Sequence[str], separators: str = "") -> bytes:
    """One name a line. These files have no escapes, so a name that would split is refused."""
    for name in names:
        if found := next((char for char in name if char in f"\r\n\0{separators}"), None):
            raise DetcError(
                f"the class name {name!r} holds {found!r}, which would split it in the server's "
                "label file: rename the class"
            )
    return "".join(f"{name}\n" for name in names).encode()
