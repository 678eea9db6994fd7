"""What the Python API takes in several forms, each in one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from detc.runtime.system.calls import PATH, WrongArgument, require_type
from detc.runtime.system.files import PathLike

if TYPE_CHECKING:
    from detc.runtime.pictures.loading import Picture

_AXES_OF_A_BATCH = 4


def listed_overrides(overrides: Sequence[str]) -> list[str]:
    form = 'a list of texts, such as ["postprocess.threshold=0.5"]'
    if isinstance(overrides, str):
        return [overrides]
    if isinstance(overrides, dict) or not isinstance(overrides, Iterable):
        raise WrongArgument(f"`overrides` is {form}, not a {type(overrides).__name__}")
    for each in (listed := list(overrides)):
        require_type("overrides", each, str, form)
    return listed


def listed_images(images: PathLike | Iterable[Picture]) -> PathLike | list[Picture]:
    if isinstance(images, PATH):
        return images
    # A single array would be taken for a list of its rows.
    is_one_picture = getattr(images, "ndim", _AXES_OF_A_BATCH) < _AXES_OF_A_BATCH
    if is_one_picture or isinstance(images, bytes) or not isinstance(images, Iterable):
        kind = type(images).__name__
        raise WrongArgument(f"`images` is a folder or a list of pictures, not a {kind}")
    return list(images)
