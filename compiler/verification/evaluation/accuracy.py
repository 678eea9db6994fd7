"""COCO average precision, by pycocotools, for the reference and the compiled model alike."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detc.compiler.verification.data.coco import Annotation, Annotations
from detc.compiler.verification.reporting.parts import Precision
from detc.compiler.verification.reporting.report import count
from detc.grammar.diagnostics import suggest
from detc.runtime import coco
from detc.runtime.coco import Record
from detc.runtime.detections import Detections
from detc.runtime.errors import DetcError

# pycocotools' name for each measure, and the field that it reads.
_MEASURES = {
    "box": ("bbox", "bbox"),
    "mask": ("segm", "segmentation"),
    "keypoint": ("keypoints", "keypoints"),
}
# COCO gives a spread for each of its 17 joints. Other keypoints get about their mean.
_COCO_JOINTS, _OTHER_SIGMA = 17, 0.07


class Accuracy:
    def __init__(self, annotations: Annotations, class_names: Sequence[str]) -> None:
        self._annotations, self._class_names = annotations, class_names
        self._categories = annotations.category_ids(class_names)
        self._images: list[Record] = []
        self._truth: list[Record] = []
        self._sides: tuple[list[Record], ...] = ([], [], [])
        self._unlisted = 0

    def add(self, path: Path, size: tuple[int, int], *sides: Detections) -> None:
        """The reference's, the compiled model's, and the reference's on the picture as it is."""
        if (image := self._annotations.find(path)) is None:
            self._unlisted += 1
            return
        if image.height and image.width and (image.height, image.width) != size:
            raise DetcError(
                f"{path} is {size[0]}x{size[1]}, and {self._annotations.path} says "
                f"{image.height}x{image.width}: was it resized or rotated after labelling?"
            )
        number = len(self._images)
        self._images.append({"id": number, "height": size[0], "width": size[1]})
        self._truth += [
            _truth(row, number) for row in self._annotations.instances.get(image.id, [])
        ]
        for side, found in zip(self._sides, sides, strict=True):
            for record in coco.records(found, number):
                side.append(
                    record | {"category_id": self._categories.get(record["category_id"], -1)}
                )

    def results(self, *, fitted: bool) -> dict[str, Precision]:
        if not self._images:
            raise DetcError(f"{self._annotations.path} lists none of these pictures by `file_name`")
        sides = self._sides if fitted else self._sides[:2]
        return {
            name: Precision(*(self._measure(side, kind, field) for side in sides))
            for name, (kind, field) in _MEASURES.items()
            if any(field in row for row in self._sides[0])
            and any(field in row for row in self._truth)
        }

    def notes(self) -> Iterator[str]:
        if self._unlisted:
            yield f"AP leaves out {count(self._unlisted, 'picture')} that the annotations lack"
        objects = Counter(row["category_id"] for row in self._truth)
        for category in self._annotations.categories:
            if objects[category.id] and category.id not in self._categories.values():
                missed = f"AP counts its {count(objects[category.id], 'object')} as missed"
                hint = suggest(category.name, self._class_names)
                name = category.name or category.id
                yield f"the category `{name}` matches no class, so {missed}: {hint}"

    def _measure(self, found: list[Record], kind: str, field: str) -> float:
        truth = [row for row in self._truth if field in row]
        found = [row | {"area": row["bbox"][2] * row["bbox"][3]} for row in found]
        with redirect_stdout(io.StringIO()):
            evaluation = COCOeval(self._dataset(truth), self._dataset(found), kind)
            if kind == "keypoints":
                evaluation.params.kpt_oks_sigmas = self._sigmas(truth, found, evaluation.params)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return 100 * max(0.0, float(evaluation.stats[0]))

    def _sigmas(self, truth: list[Record], found: list[Record], params: Any) -> Any:
        joints, *others = sorted({len(row["keypoints"]) // 3 for row in (*truth, *found)})
        if others:
            raise DetcError(
                f"{self._annotations.path} and the model differ in their number of keypoints"
            )
        return params.kpt_oks_sigmas if joints == _COCO_JOINTS else np.full(joints, _OTHER_SIGMA)

    def _dataset(self, rows: list[Record]) -> Any:
        dataset: Any = COCO()
        dataset.dataset = {
            "images": self._images,
            "categories": [category.model_dump() for category in self._annotations.categories],
            # The evaluator takes an id of 0 for no match.
            "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
        }
        dataset.createIndex()
        return dataset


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
