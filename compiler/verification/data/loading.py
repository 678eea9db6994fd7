"""The pictures of a verification, one at a time. Those that cannot be read are named."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from detc.compiler.common.words import count
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.verdict import Check, Result
from detc.runtime.errors import DetcError, UnreadablePicture, without_secrets
from detc.runtime.jobs.finder import prepared
from detc.runtime.model.metadata import Metadata
from detc.runtime.pictures.inputs import Fitted
from detc.runtime.pictures.loading import Pixels, load_picture
from detc.runtime.system.progress import announce


@dataclass(frozen=True)
class LoadedPicture:
    name: str
    original: Pixels
    fitted: Fitted


class Loader:
    def __init__(self, dataset: Dataset, model: Metadata, task: str = "Comparing picture") -> None:
        self._dataset, self._model, self._task = dataset, model, task
        self.skipped: list[str] = []
        self._warnings: dict[str, str] = {}
        self._read = 0

    def __iter__(self) -> Iterator[LoadedPicture]:
        pictures, fit = self._dataset.pictures, self._dataset.fit
        for index, picture in enumerate(pictures):
            announce(self._task, index + 1, len(pictures))
            is_a_file = isinstance(picture, str | os.PathLike)
            name = without_secrets(picture) if is_a_file else f"picture {index}"
            try:
                pixels = load_picture(
                    picture, self._model.input.channels, partial(self._warn, name)
                )
                loaded = LoadedPicture(name, pixels, prepared(pixels, self._model, fit))
            except DetcError as error:
                reason = error.reason if isinstance(error, UnreadablePicture) else error
                self.skipped.append(f"{name}: {reason}")
            else:
                self._read += 1
                yield loaded
        if self.skipped and not self._read:
            raise DetcError(f"none of the pictures could be read, such as {self.skipped[0]}")

    def _warn(self, name: str, warning: str) -> None:
        """Once, with the first picture that it concerns."""
        self._warnings.setdefault(warning, f"{name}: {warning}")

    def result(self) -> Result:
        skipped, total = len(self.skipped), count(len(self.skipped) + self._read, "picture")
        doubt = f"{skipped:,} of {total} could not be read" if skipped > self._read else None
        notes = [*filter(None, [self._dataset.omissions]), *self._warnings.values()]
        if self._dataset.fit == "tile":
            pictures = count(self._read, "picture")
            notes.append(f"{pictures} gave these tiles, and each was compared by itself")
        return replace(Result.of(Check.PICTURES, doubts=[doubt]), notes=notes)
