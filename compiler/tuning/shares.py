"""Divides the pictures, so that a result is judged on some that had no part in finding it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from detc.runtime.errors import DetcError
from detc.runtime.system import files

_FEWEST = 5
_MOST_TO_CALIBRATE, _MOST_TO_SEARCH, _MOST_TO_JUDGE = 32, 32, 256


@dataclass(frozen=True)
class Shares:
    calibration: list[Path]
    """Empty where the spec has its own."""
    search: list[Path]
    judging: list[Path]


def divided(pictures: Sequence[Path], own_calibration: Sequence[Path]) -> Shares:
    """Copies of a picture count as one. Every share is spread over the whole folder."""
    taken = set(map(_digest, own_calibration))
    distinct = {digest: path for path in pictures if (digest := _digest(path)) not in taken}
    if len(free := list(distinct.values())) < _FEWEST:
        beside = ", beside those of `calibration`" if taken else ""
        raise DetcError(
            f"tuning needs at least {_FEWEST} different pictures{beside}: int8 needs 100 or more"
        )
    calibration = [] if taken else _spread(free[4::5], _MOST_TO_CALIBRATE)
    rest = [path for path in free if path not in calibration]
    search = _spread(rest[1::3], _MOST_TO_SEARCH)
    # The verdict on fewer bits needs the most pictures, so it gets all that are left.
    judging = [path for path in rest if path not in search]
    return Shares(calibration, search, _spread(judging, _MOST_TO_JUDGE))


def _digest(path: Path) -> bytes:
    return hashlib.sha256(files.read(path)).digest()


def _spread(paths: list[Path], most: int) -> list[Path]:
    return paths[:: 1 + (len(paths) - 1) // most] if paths else []
