"""Users' COCO files: annotations, and predictions that they saved."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any
from unicodedata import normalize

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter

from detc.compiler.verification.data.json_file import read_json
from detc.runtime.errors import DetcError
from detc.runtime.results import coco
from detc.runtime.results.coco import ImageId
from detc.runtime.system.files import PathLike, real

Number = Annotated[float, Field(allow_inf_nan=False)]
# 7 and "7" are one id.
Id = Annotated[int | str, Field(union_mode="left_to_right")]


class Rle(BaseModel):
    size: tuple[int, int]
    counts: str | list[int]


class Instance(BaseModel):
    image_id: Id
    category_id: int
    bbox: tuple[Number, Number, Number, Number]
    segmentation: Rle | list[list[Number]] | None = None
    keypoints: list[Number] | None = None


class Prediction(Instance):
    score: Number


class Annotation(Instance):
    area: Number | None = None
    iscrowd: int | None = 0


class Image(BaseModel):
    id: Id
    file_name: str
    height: int | None = None
    width: int | None = None

    def shares_folder_with(self, picture: Path) -> bool:
        return PureWindowsPath(self.file_name).parent.name == real(picture).parent.name


class Category(BaseModel):
    id: int
    name: str = ""


class _IdFile(BaseModel):
    """As a test set comes, with its labels withheld."""

    images: list[Image]
    annotations: list[Annotation] = []
    categories: list[Category]


class _AnnotationFile(_IdFile):
    annotations: list[Annotation]


class Annotations:
    def __init__(self, path: PathLike, *, needs_labels: bool = True) -> None:
        form = _AnnotationFile if needs_labels else _IdFile
        content = read_json(path, TypeAdapter[_IdFile](form), "COCO annotations")
        self.path, self.categories = path, content.categories
        self.instances = _by_image(content.annotations)
        self._images: dict[str, list[Image]] = defaultdict(list)
        self._names: dict[ImageId, set[str]] = defaultdict(set)
        for image in content.images:
            self._names[image.id].add(image.file_name)
            self._images[_key(PureWindowsPath(image.file_name).name)].append(image)

    def find(self, picture: Path) -> Image | None:
        """By its name, and by its folder too where several have that name."""
        found = self._images.get(_key(picture.name), [])
        if len(found) > 1:
            found = [image for image in found if image.shares_folder_with(picture)] or found
        if len(found) > 1:
            raise DetcError(f"{self.path} lists {len(found)} pictures named {picture.name}")
        if found and len(names := self._names[found[0].id]) > 1:
            first, second, *_ = sorted(names)
            raise DetcError(
                f"{self.path} gives the image id {found[0].id} to both {first} and {second}, so "
                "their labels are mixed: were two files merged without new ids?"
            )
        return found[0] if found else None

    def category_ids(self, class_names: Sequence[str]) -> dict[int, int]:
        """For each label: by name, or its own number if no name says otherwise."""
        named = categories_of(class_names, self.categories)
        numbered = all(label == category for label, category in named.items())
        return {label: label for label in range(len(class_names))} if numbered else named


def categories_of(class_names: Sequence[str], categories: Sequence[Category]) -> dict[int, int]:
    """For each label whose name a category has."""
    by_name = {_key(category.name).casefold(): category.id for category in categories}
    names = (_key(name).casefold() for name in class_names)
    return {
        label: by_name[name]
        for label, name in enumerate(names)
        if name in by_name and name != str(label)
    }


class Predictions:
    def __init__(self, path: PathLike) -> None:
        rows = read_json(path, TypeAdapter(list[Prediction]), "a list of COCO results")
        self.path, self._rows = path, _by_image(rows)
        sides = [side for row in rows for side in row.bbox]
        self.has_whole_pixels = all(side.is_integer() for side in sides)
        # Whole pixels are more often cut off than rounded.
        self.box_rounding = 1.0 if self.has_whole_pixels else _rounding(sides)
        self.score_rounding = _rounding([row.score for row in rows])

    def find(self, picture: Path, known_id: ImageId | None) -> list[Prediction]:
        # A name that is a number could be another picture's id in the annotations.
        first_choices = [coco.image_id(picture), picture.stem] if known_id is None else [known_id]
        ids = [*first_choices, picture.name]
        return next((self._rows[key] for key in ids if key in self._rows), [])


def _rounding(values: list[float]) -> float:
    """Half of the last decimal that was kept."""
    # What was rounded in float32, or subtracted after that, is only near its decimal.
    noise = 2 * float(np.spacing(np.float32(max(map(abs, values), default=0))))
    for decimals in range(7):
        if all(abs(round(value, decimals) - value) <= noise for value in values):
            return 0.5 / float(10**decimals)
    return 0


def _key(name: str) -> str:
    return normalize("NFKC", name.strip())


def _by_image(rows: list[Any]) -> dict[ImageId, list[Any]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.image_id].append(row)
    return dict(grouped)
