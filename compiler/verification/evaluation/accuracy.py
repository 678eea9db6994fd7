"""COCO average precision, by pycocotools, for the reference and the compiled model alike."""

import copy
import io
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detc.compiler.common.words import count
from detc.compiler.verification.data.coco import Annotation, Category
from detc.compiler.verification.data.dataset import Labels
from detc.compiler.verification.data.yolo import YoloLabels
from detc.compiler.verification.reporting.parts import Precision
from detc.grammar.diagnostics import suggest
from detc.runtime.errors import DetcError
from detc.runtime.model import contract
from detc.runtime.model.metadata import Metadata
from detc.runtime.results import coco
from detc.runtime.results.coco import Record
from detc.runtime.results.detections import Detections

# pycocotools' name for each measure, and the field that it reads.
_MEASURES = {
    "box": ("bbox", "bbox"),
    "mask": ("segm", "segmentation"),
    "keypoint": ("keypoints", "keypoints"),
}
# COCO gives a spread for each of its 17 joints. Other keypoints get about their mean.
_COCO_JOINTS, _OTHER_SIGMA = 17, 0.07


Side = Literal["reference", "compiled", "unfitted", "baseline"]
"""The fields of a `Precision`."""
Found = dict[Side, Detections]
"""In one picture."""

_COMPARED: tuple[Side, ...] = ("reference", "compiled")
_GROUPS_OF_PICTURES = 8


@dataclass(frozen=True)
class _Measured:
    overall: float
    by_category: dict[int, float]


class Accuracy:
    def __init__(self, labels: Labels, model: Metadata, baseline: Metadata | None) -> None:
        self._labels, self._model = labels, model
        if isinstance(labels, YoloLabels):
            self._categories = labels.categories_for(model.class_names, model.first_label)
        else:
            self._categories = labels.categories
        self._ids = _category_ids(labels, model)
        self._baseline_ids = _category_ids(labels, baseline or model)
        self._images: list[Record] = []
        self._truth: list[Record] = []
        self._sides: dict[Side, list[Record]] = defaultdict(list)
        self._unlisted = self._listed = 0
        self._numbers: list[int | None] = []

    def add(self, path: Path, size: tuple[int, int], sides: Found) -> None:
        if (objects := self._objects(path, size)) is None:
            self._numbers.append(None)
            return
        self._numbers.append(number := len(self._images))
        self._images.append({"id": number, "height": size[0], "width": size[1]})
        self._truth += [_truth(row, number) for row in objects]
        if isinstance(self._labels, YoloLabels):  # these declare no categories, so each one counts
            unknown = {row.category_id for row in objects} - {c.id for c in self._categories}
            self._categories += [Category(id=label, name=str(label)) for label in sorted(unknown)]
        self._record(number, sides)

    def joined(self, more: Iterable[Found]) -> "Accuracy":
        """The reference and the compiled model, with more detections for each picture in turn."""
        joined = copy.copy(self)
        joined._sides = {side: [*self._sides[side]] for side in _COMPARED}
        for number, sides in zip(self._numbers, more, strict=False):
            if number is not None:
                joined._record(number, sides)
        return joined

    def _record(self, number: int, sides: Found) -> None:
        for side, found in sides.items():
            ids = self._baseline_ids if side == "baseline" else self._ids
            self._sides[side] += [
                record | {"category_id": ids.get(record["category_id"], -1)}
                for record in coco.records(found, number)
            ]

    def _objects(self, path: Path, size: tuple[int, int]) -> list[Annotation] | None:
        labels = self._labels
        is_listed = (
            labels.lists(path) if isinstance(labels, YoloLabels) else bool(labels.find(path))
        )
        self._listed, self._unlisted = self._listed + is_listed, self._unlisted + (not is_listed)
        if isinstance(labels, YoloLabels):
            return labels.objects(path, size, has_keypoints=self._model.gives(contract.KEYPOINTS))
        if (image := labels.find(path)) is None:
            return None
        if image.height and image.width and (image.height, image.width) != size:
            raise DetcError(
                f"{path} is {size[0]}x{size[1]}, and {labels.path} says "
                f"{image.height}x{image.width}: was it resized or rotated after labelling?"
            )
        return labels.instances.get(image.id, [])

    def results(self, *, fitted: bool) -> tuple[dict[str, Precision], dict[str, Precision]]:
        """For each measure, and then the boxes' for each class that the pictures show."""
        self._require_listed()
        sides = {side: rows for side, rows in self._sides.items() if fitted or side != "unfitted"}
        measured = {
            name: {side: self._measure(rows, kind, field) for side, rows in sides.items()}
            for name, (kind, field) in _MEASURES.items()
            if name == "box" or (_has(field, sides["reference"]) and _has(field, self._truth))
        }
        overall = {
            name: Precision(**{side: measure.overall for side, measure in each.items()})
            for name, each in measured.items()
        }
        names = {category.id: category.name or str(category.id) for category in self._categories}
        return overall, {
            names[key]: Precision(
                **{s: measure.by_category[key] for s, measure in measured["box"].items()}
            )
            for key in measured["box"]["reference"].by_category
        }

    def error_of_the_loss(self, measure: str) -> float:
        """Its standard error, from leaving out each group of pictures in turn (a jackknife)."""
        numbers, losses = range(len(self._images)), []
        groups = min(len(numbers), _GROUPS_OF_PICTURES)
        if groups < 2:
            return math.inf
        for group in range(groups):
            kept = [number for number in numbers if number % groups != group]
            theirs, ours = (
                self._measure(self._sides[side], *_MEASURES[measure], kept).overall
                for side in _COMPARED
            )
            losses.append(theirs - ours)
        return float(np.std(losses) * math.sqrt(groups - 1))

    def matched_boxes(self, side: Side) -> Any:
        """pycocotools' evaluation of one side's boxes, of all sizes, before it is accumulated."""
        self._require_listed()
        found = [row | {"area": row["bbox"][2] * row["bbox"][3]} for row in self._sides[side]]
        with redirect_stdout(io.StringIO()):
            evaluation = COCOeval(self._dataset(self._truth), self._dataset(found), "bbox")
            settings = evaluation.params
            settings.areaRng, settings.maxDets = settings.areaRng[:1], settings.maxDets[-1:]
            evaluation.evaluate()
        return evaluation

    def _require_listed(self) -> None:
        if not self._listed:
            by = "name" if isinstance(self._labels, YoloLabels) else "`file_name`"
            raise DetcError(f"{self._labels.path} lists none of these pictures by {by}")

    def notes(self) -> Iterator[str]:
        pictures = count(self._unlisted, "picture")
        if self._unlisted and isinstance(self._labels, YoloLabels):
            yield f"AP takes {pictures} with no file of labels to show no objects"
        elif self._unlisted:
            yield f"AP leaves out {pictures} that the annotations lack"
        objects = Counter(row["category_id"] for row in self._truth)
        for category in self._categories:
            if objects[category.id] and category.id not in self._ids.values():
                missed = f"AP counts its {count(objects[category.id], 'object')} as missed"
                hint = suggest(category.name, self._model.class_names)
                name = category.name or category.id
                yield f"the category `{name}` matches no class, so {missed}: {hint}"
        for unknown in sorted(set(objects) - {category.id for category in self._categories}):
            left_out = count(objects[unknown], "object")
            yield f"AP leaves out {left_out} of the unknown class {unknown}"

    def doubts(self) -> Iterator[str]:
        """A class that only the new model has would make up for a loss in the others."""
        shown = {row["category_id"] for row in self._truth}
        lacking = shown & set(self._ids.values()) - set(self._baseline_ids.values())
        if names := [
            f"`{each.name or each.id}`" for each in self._categories if each.id in lacking
        ]:
            yield f"the baseline has no class for {names[0]}, so its AP is too low to compare with"

    def _measure(
        self, found: list[Record], kind: str, field: str, pictures: list[int] | None = None
    ) -> _Measured:
        truth = [row for row in self._truth if field in row]
        found = [row | {"area": row["bbox"][2] * row["bbox"][3]} for row in found if field in row]
        with redirect_stdout(io.StringIO()):
            evaluation = COCOeval(self._dataset(truth), self._dataset(found), kind)
            evaluation.params.imgIds = pictures or evaluation.params.imgIds
            if kind == "keypoints":
                evaluation.params.kpt_oks_sigmas = self._sigmas(truth, found, evaluation.params)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        # Over the IoUs and recalls, for all sizes and the most detections. -1 has no objects.
        each = evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
        pairs = zip(evaluation.params.catIds, each.tolist(), strict=True)
        by_category = {int(category): 100 * ap for category, ap in pairs if ap >= 0}
        return _Measured(100 * max(0.0, float(evaluation.stats[0])), by_category)

    def _sigmas(self, truth: list[Record], found: list[Record], params: Any) -> Any:
        joints, *others = sorted({len(row["keypoints"]) // 3 for row in (*truth, *found)})
        if others:
            raise DetcError(
                f"{self._labels.path} and the model differ in their number of keypoints"
            )
        return params.kpt_oks_sigmas if joints == _COCO_JOINTS else np.full(joints, _OTHER_SIGMA)

    def _dataset(self, rows: list[Record]) -> Any:
        dataset: Any = COCO()
        dataset.dataset = {
            "images": self._images,
            "categories": [category.model_dump() for category in self._categories],
            # The evaluator takes an id of 0 for no match.
            "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
        }
        dataset.createIndex()
        return dataset


def _category_ids(labels: Labels, model: Metadata) -> dict[int, int]:
    if isinstance(labels, YoloLabels):
        return labels.category_ids(model.class_names, model.first_label)
    return labels.category_ids(model.class_names)


def _has(field: str, rows: list[Record]) -> bool:
    return any(field in row for row in rows)


def _truth(row: Annotation, image: int) -> Record:
    record = {"image_id": image, "category_id": row.category_id, "bbox": list(row.bbox)}
    record |= {"iscrowd": row.iscrowd or 0, "area": row.area or row.bbox[2] * row.bbox[3]}
    if isinstance(row.segmentation, list):
        if polygons := [polygon for polygon in row.segmentation if len(polygon) >= 6]:
            record["segmentation"] = polygons
    elif row.segmentation:
        record["segmentation"] = row.segmentation.model_dump(mode="json")
    if row.keypoints:
        record |= {"keypoints": row.keypoints, "num_keypoints": sum(map(bool, row.keypoints[2::3]))}
    return record
