"""The files and folders that one `run` was asked to write."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from detc.compiler.cli import folders, results, terminal
from detc.compiler.common import overwriting
from detc.runtime.errors import DetcError
from detc.runtime.system import files

if TYPE_CHECKING:
    from detc.runtime.model.metadata import Metadata


@dataclass(frozen=True)
class Destinations:
    draw: Path | None
    coco: Path | None
    annotations: Path | None
    csv: Path | None
    yolo: Path | None
    force: bool
    is_live: bool

    def require_writable(self, inputs: list[Path]) -> None:
        if self.annotations and not self.coco:
            raise DetcError("`--annotations` gives the ids for `--coco`: add that")
        if self.coco and self.csv and files.real(self.coco) == files.real(self.csv):
            raise DetcError(f"`--coco` and `--csv` both name {self.csv}")
        for path, kind in ((self.coco, overwriting.COCO_RESULTS), (self.csv, overwriting.TABLE)):
            if path:
                taken = [*inputs, self.annotations]
                overwriting.require_free(path, kind, force=self.force, inputs=taken)
        for folder in filter(None, (self.draw, self.yolo)):
            files.require_writable(folder / "any file")

    def open(
        self, stack: ExitStack, names: results.Names, model: Metadata, *, recursive: bool
    ) -> list[results.Sink]:
        return list(map(stack.enter_context, self._sinks(names, model, recursive)))

    def _sinks(
        self, names: results.Names, model: Metadata, recursive: bool
    ) -> Iterator[AbstractContextManager[results.Sink]]:
        writing: results.Writing = files.growing if self.is_live else files.replacing
        if self.draw:
            drawn_names = self._names_in(self.draw, names)
            yield folders.drawings(self.draw, drawn_names, force=self.force, is_live=self.is_live)
        if self.coco:
            yield results.coco_file(self.coco, writing, *self._ids(names, model, recursive))
        if self.csv:
            are_distinct = recursive and len(set(names.values())) == len(names)
            shown = names if are_distinct else {path: path for path in names}
            yield results.csv_file(self.csv, writing, shown, model)
        if self.yolo:
            drawn_names = self._names_in(self.yolo, names)
            yield folders.yolo_labels(self.yolo, drawn_names, model, force=self.force)

    def say_what_was_written(self, read: str) -> None:
        if self.draw:
            terminal.say(f"drew {read} into {self.draw}")
        for path in filter(None, (self.coco, self.csv, self.yolo)):
            terminal.say(f"wrote {path}")

    def _names_in(self, folder: Path, names: results.Names) -> results.Names:
        keeps_earlier = self.is_live and not self.force
        return folders.unused_for_a_stream(folder, names) if keeps_earlier else names

    def _ids(
        self, names: results.Names, model: Metadata, recursive: bool
    ) -> tuple[dict[Path, int | str], dict[int, int] | None]:
        from detc.runtime.results.coco import image_id

        if self.annotations is None:
            return {p: n.as_posix() if recursive else image_id(p) for p, n in names.items()}, None
        from detc.compiler.verification.data.coco import Annotations

        labels = Annotations(self.annotations, needs_labels=False)
        return results.annotated_ids(labels, names), results.category_ids(labels, model)
