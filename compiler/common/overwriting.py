"""The one rule for every file that detc writes: unless forced, it replaces nobody's work."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from detc.runtime.errors import DetcError
from detc.runtime.system import files
from detc.runtime.system.files import PathLike

_ENOUGH_TO_TELL = 4096
_COCO_RESULTS = re.compile(rb'\s*\[\s*(\]|\{[^}]*"score")')
_METADATA = re.compile(rb'\{\s*"format": \d+,\s*"(first_format|spec)": ')
_OUR_TABLE = "\ufeffpicture,frame,seconds,".encode()


@dataclass(frozen=True)
class Kind:
    """Of output. It may replace a file that `is_like_it`, since that can be made again."""

    objection: str
    is_like_it: Callable[[Path], bool]


def require_free(
    path: PathLike, kind: Kind, *, force: bool = False, inputs: Iterable[object] = ()
) -> None:
    """Call it before long work. Even `force` replaces none of the `inputs`."""
    files.require_writable(path, inputs)
    if not force and files.real(path).exists() and not kind.is_like_it(Path(path)):
        raise DetcError(
            f"{path} exists already, and {kind.objection}: choose another name, or pass "
            "`--force` to replace it"
        )


def unused_name(path: Path, mark: str) -> Path:
    """Beside it, as `model.mark.onnx`, or else as `model.mark-2.onnx`."""
    other, number = path.with_stem(f"{path.stem}.{mark}"), 1
    while other.exists():
        number += 1
        other = path.with_stem(f"{path.stem}.{mark}-{number}")
    return other


def same_as(data: bytes) -> Kind:
    return Kind("differs from what detc would write", lambda path: files.read(path) == data)


def _start(path: Path) -> bytes:
    return files.read(path, _ENOUGH_TO_TELL)


def _is_compiled(path: Path) -> bool:
    from detc.runtime.model.stored import read_model

    try:
        read_model(path)
    except DetcError:
        return not _start(path)  # such as a temporary file that was made for us
    return True


def _is_metadata(path: Path) -> bool:
    return not (start := _start(path)) or bool(_METADATA.match(start))


def _is_coco_results(path: Path) -> bool:
    """Annotations are JSON too."""
    start = _start(path)
    has_no_records = path.suffix.lower() == ".json" and b"{" not in start
    return not start or has_no_records or bool(_COCO_RESULTS.match(start))


def _is_table_of_results(path: Path) -> bool:
    """Labels and class names come as CSV too."""
    start = _start(path)
    has_no_rows = path.suffix.lower() == ".csv" and len(start.splitlines()) < 2
    return not start or has_no_rows or start.startswith(_OUR_TABLE)


def _is_page(path: Path) -> bool:
    start = _start(path)
    return not start or path.suffix.lower() in (".htm", ".html") or start.startswith(b"<!doctype")


def _is_drawing(path: Path) -> bool:
    from detc.runtime.pictures.signatures import is_signed

    return is_signed(path)


MODEL = Kind("is no model that detc made", _is_compiled)
METADATA = Kind("is no metadata that detc wrote", _is_metadata)
COCO_RESULTS = Kind("holds something other than COCO results", _is_coco_results)
TABLE = Kind("holds something other than detc's results", _is_table_of_results)
REPORT = Kind("is no report", _is_page)
DRAWING = Kind("is no drawing that detc made", _is_drawing)
EDITABLE = Kind("may hold your own work", lambda _: False)
"""A spec, which people correct by hand."""
