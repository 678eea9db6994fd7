"""Reading and writing whole files, with errors that name them."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from detc.runtime.errors import DetcError, first_line, without_secrets

PathLike = str | os.PathLike[str]
Write = Callable[[bytes], None]


def read(path: PathLike, limit: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(limit)
    except (OSError, ValueError) as error:
        raise DetcError(f"cannot read {without_secrets(path)}: {first_line(error)}") from None


def write_atomically(path: PathLike, data: bytes) -> None:
    write_together({path: data})


def write_together(contents: Mapping[PathLike, bytes]) -> None:
    """No file is replaced until all of them are written."""
    with ExitStack() as stack:
        for path, data in contents.items():
            stack.enter_context(replacing(path))(data)


@contextmanager
def replacing(path: PathLike, opening: bytes = b"", ending: bytes = b"") -> Iterator[Write]:
    """Whatever interrupts the writes, `path` holds either its old content or all of the new."""
    with drafting(path) as draft:
        with writing(path):
            file = draft.open("xb")

        def write(data: bytes) -> None:
            with writing(path):
                file.write(data)
                file.flush()

        try:
            write(opening)
            yield write
            write(ending)
        finally:
            with suppress(OSError):  # all was flushed, or has been reported
                file.close()


@contextmanager
def growing(path: PathLike, opening: bytes = b"", ending: bytes = b"") -> Iterator[Write]:
    """For work that cannot be done again: from the first write on, `path` holds all so far.

    Each write is there whole or not at all, with `ending` after it.
    """
    length = 0

    def write(data: bytes) -> None:
        nonlocal length
        if not length:
            write_atomically(path, opening + ending)
            length = len(opening)
        with writing(path):
            try:
                _write_from(path, length, data + ending)
            except BaseException:
                _write_from(path, length, ending)
                raise
        length += len(data)

    yield write


def _write_from(path: PathLike, start: int, data: bytes) -> None:
    with Path(path).open("r+b") as file:
        file.seek(start)
        file.write(data)
        file.truncate()


@contextmanager
def drafting(path: PathLike) -> Iterator[Path]:
    """A new file beside `path`, which takes its place unless something is raised."""
    with writing(path):
        draft = _draft_for(path)
    try:
        yield draft
        with writing(path):
            with draft.open("ab") as file:
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            draft.replace(real(path))
    finally:
        draft.unlink(missing_ok=True)


def real(path: PathLike) -> Path:
    """pathlib's `resolve` raises on a link that loops."""
    return Path(os.path.realpath(path))


def require_writable(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Finds out before long work that its result would be lost, or would replace an input."""
    target = real(path)
    if any(isinstance(item, Path) and real(item) == target for item in inputs):
        raise DetcError(f"{path} is an input: choose another name for the output")
    with writing(path):
        draft = _draft_for(path)
        draft.touch()
        draft.unlink()


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DetcError(f"cannot write {path}: {first_line(error)}") from error


def _draft_for(path: PathLike) -> Path:
    target = real(path)
    if target.exists() and not target.is_file():
        raise DetcError(f"cannot write {path}: it is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.parent / f".detc-{secrets.token_hex(6)}.part"
