"""The one rule for every file that detc writes: unless forced, it replaces nobody's work."""

import codecs
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from detc.runtime.errors import DetcError
from detc.runtime.system import files
from detc.runtime.system.files import PathLike

_ENOUGH_TO_TELL = 4096
_A_FEW_WORDS = re.compile(rb"[\w ]{,40}\s*")
_COCO_RESULTS = rb'\s*\[\s*(\]|\{[^}]*"score")'
_METADATA = rb'\{\s*"format": \d+,\s*"(first_format|spec)": '
_TABLE = codecs.BOM_UTF8 + b"picture,frame,seconds,"
_REPORT = rb"<!doctype html>.*<title>[^<]*detc"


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


def is_a_built_folder(path: Path) -> bool:
    """Then each file of a model in it is detc's own, and as detc wrote it."""
    from detc.runtime.model.stored import read_model

    with suppress(DetcError):
        return read_model(path).built_parts is not None
    return False


def _start(path: Path) -> bytes:
    return files.read(path, _ENOUGH_TO_TELL)


def _is_compiled(path: Path) -> bool:
    from detc.runtime.model.stored import read_model

    try:
        read_model(path)
    except DetcError:
        return not _start(path)  # such as a temporary file that was made for us
    return True


def _starting_with(pattern: bytes, suffix: str) -> Callable[[Path], bool]:
    """Or blank: empty, or with the right suffix and a few words where its data would be."""

    def is_like_it(path: Path) -> bool:
        start = _start(path)
        is_a_placeholder = path.suffix.lower() == suffix and _A_FEW_WORDS.fullmatch(start)
        return bool(not start or is_a_placeholder or re.match(pattern, start, re.DOTALL))

    return is_like_it


def _is_drawing(path: Path) -> bool:
    from detc.runtime.pictures.signatures import is_signed

    return is_signed(path)


MODEL = Kind("is no model that detc made", _is_compiled)
METADATA = Kind("is no metadata that detc wrote", _starting_with(_METADATA, ".json"))
COCO_RESULTS = Kind(
    "holds something other than COCO results", _starting_with(_COCO_RESULTS, ".json")
)
TABLE = Kind("holds something other than detc's results", _starting_with(_TABLE, ".csv"))
REPORT = Kind("is no report of detc's", _starting_with(_REPORT, ".html"))
DRAWING = Kind("is no drawing that detc made", _is_drawing)
EDITABLE = Kind("may hold your own work", lambda _: False)
"""A spec, which people correct by hand."""
