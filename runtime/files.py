"""Reading and writing whole files, with errors that name them."""

import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

from detc.runtime.errors import DetcError, first_line

PathLike = str | os.PathLike[str]


def read(path: PathLike, limit: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(limit)
    except (OSError, ValueError) as error:
        raise DetcError(f"cannot read {path}: {first_line(error)}") from error


def write_atomically(path: PathLike, data: bytes) -> None:
    """Whatever interrupts the write, `path` holds either its old content or all of the new."""
    write_together({path: data})


def write_together(contents: Mapping[PathLike, bytes]) -> None:
    """No file is replaced until all of them are safely on disk."""
    drafts: dict[PathLike, Path] = {}
    try:
        for path, data in contents.items():
            drafts[path] = _draft_for(path)
            with drafts[path].open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(Path(path).resolve())
    except OSError as error:
        raise DetcError(f"cannot write {path}: {first_line(error)}") from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _draft_for(path: PathLike) -> Path:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise DetcError(f"cannot write {path}: it is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.parent / f".detc-{secrets.token_hex(6)}.part"


def require_writable(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Finds out before long work that its result would be lost, or would replace an input."""
    if any(isinstance(item, Path) and item.resolve() == Path(path).resolve() for item in inputs):
        raise DetcError(f"{path} is an input: choose another name for the output")
    try:
        draft = _draft_for(path)
        draft.touch()
        draft.unlink()
    except OSError as error:
        raise DetcError(f"cannot write {path}: {first_line(error)}") from error
