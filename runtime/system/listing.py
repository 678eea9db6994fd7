"""Finds the files in folders, and counts what it leaves out."""

import glob
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from detc.runtime.errors import DetcError, without_secrets
from detc.runtime.system.files import PathLike, real

PICTURES = {
    *(".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".npy", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
VIDEOS = {
    *(".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".m2ts", ".ts", ".webm", ".wmv", ".asf", ".ogv", ".mxf"),
    *(".264", ".265", ".h264", ".h265", ".hevc"),
}


@dataclass
class Listing:
    names: dict[Path, Path] = field(default_factory=dict)
    """Each file, with its path below the folder that it was found in."""
    left_out: Counter[str] = field(default_factory=Counter)
    """Other files, by their suffix."""
    subfolders: int = 0

    @property
    def omissions(self) -> str | None:
        kinds = [f"{count} {suffix or 'other'}" for suffix, count in self.left_out.most_common()]
        parts = [f"other files ({', '.join(kinds)})"] if kinds else []
        if VIDEOS & set(self.left_out):
            parts[0] += ", whose videos only `detc run` reads, after `pip install av`"
        if self.subfolders:
            parts.append(f"{self.subfolders} subfolder{'s' if self.subfolders > 1 else ''}")
        return f"left out {' and '.join(parts)}" if parts else None


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS


def expanded(paths: Iterable[PathLike]) -> Iterator[Path]:
    """Windows' shells leave a pattern such as `*.png` to the program."""
    for path in map(Path, paths):
        matches = [] if os.path.lexists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH207
        yield from map(Path, sorted(matches) or [str(path)])


def find_pictures(paths: Iterable[PathLike]) -> list[Path]:
    return list(find_files(paths).names)


def find_files(
    paths: Iterable[PathLike],
    suffixes: Collection[str] = PICTURES,
    *,
    recursive: bool = False,
    outputs: Iterable[Path] = (),
) -> Listing:
    """Files as they are, and each folder's in the order of their names, but for `outputs`."""
    listing, avoided = Listing(), set(map(real, outputs))
    for path in expanded(paths):
        if not os.path.lexists(path):
            raise DetcError(f"there is no file or folder {without_secrets(path)}")
        if not os.path.isdir(path):  # noqa: PTH112  (pathlib's raises on a link that loops)
            listing.names.setdefault(path, Path(path.name))
            continue
        found = list(_walk(path, suffixes, listing, {real(path), *avoided} if recursive else None))
        if not found:
            rest = f", and {listing.omissions}" if listing.omissions else ""
            looked_for = " ".join(sorted(suffixes))
            raise DetcError(f"{path} holds no pictures: detc looks for {looked_for}{rest}")
        listing.names |= {file: file.relative_to(path) for file in found}
    return listing


def _walk(
    folder: Path, suffixes: Collection[str], listing: Listing, entered: set[Path] | None
) -> Iterator[Path]:
    """`entered` is None to stay in this folder. A link may lead back to one that was."""
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        suffix = path.suffix.lower()
        if os.path.isdir(path) and (entered is not None or suffix not in suffixes):  # noqa: PTH112
            if entered is None or not os.access(path, os.R_OK | os.X_OK):
                listing.subfolders += 1
            elif real(path) not in entered:
                entered.add(real(path))
                yield from _walk(path, suffixes, listing, entered)
        elif suffix in suffixes:
            yield path
        else:
            listing.left_out[suffix] += 1
