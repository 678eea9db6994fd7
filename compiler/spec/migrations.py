"""Keeps a spec opening that was written for an earlier release."""

from os.path import exists
from pathlib import Path

_FOLDERS = ("families", "examples")


def where_it_is_now(base: Path) -> Path:
    """The specs that 0.1.0 shipped lay directly in specs/, and a spec may `extend` one."""
    moved = (base.parent / folder / base.name for folder in _FOLDERS)
    if base.parent.name != "specs" or exists(base):  # noqa: PTH110
        return base
    return next(filter(exists, moved), base)
