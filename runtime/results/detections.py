"""One picture's results, and how they come out of a batch's tensors."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detc.runtime.model import contract
from detc.runtime.model.carried import OF_A_HEAD, Carried
from detc.runtime.model.metadata import Metadata, Region
from detc.runtime.pictures.inputs import Fitted, Tensors
from detc.runtime.pictures.loading import resize_planes
from detc.runtime.results.boxes import Boxes, Rotated, Upright
from detc.runtime.results.masks import Window, enlarge, paste_mask
from detc.runtime.results.notebook import as_html
from detc.runtime.results.stages import StageResults
from detc.runtime.system.libraries import require

Parts = dict[Carried, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Detections:
    """N detections, best first, in the pixels of the picture that was given."""

    boxes: NDArray[np.float32]
    """[N,4] as x1, y1, x2, y2. For rotated boxes, these are their upright bounds."""
    scores: NDArray[np.float32]
    labels: NDArray[np.int32]
    names: list[str]
    masks: NDArray[Any] | None
    """[N,M,M] over each box, or [N,H,W] for a model with `masks(image)`."""
    keypoints: NDArray[np.float32] | None
    """[N,P,3] as x, y, 1."""
    keypoint_scores: NDArray[np.float32] | None
    limits_hit: int
    _size: tuple[int, int] = field(repr=False)
    _paste_in: Region | None = field(repr=False)
    """Where box masks are pasted. None if the masks are pasted already."""
    rotated_boxes: NDArray[np.float32] | None = None
    """[N,5] as the centre's x and y, the width, the height, and radians clockwise on screen."""
    values: NDArray[np.float32] | None = None
    """[N,count], for a `head` with `values`."""
    class_scores: NDArray[np.float32] | None = None
    """[N,classes], for a model with `class_scores = true`."""
    stages: Mapping[str, StageResults] = field(default_factory=dict)
    """What each second network has made of the detections, by its name in `each`."""
    _carried: Sequence[Carried] = field(default=OF_A_HEAD, repr=False)

    @property
    def _shapes(self) -> Boxes:
        return Upright(self.boxes) if self.rotated_boxes is None else Rotated(self.rotated_boxes)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: int | slice | Sequence[int] | NDArray[Any]) -> "Detections":
        """Takes a mask, a slice or indices, as in `found[found.scores > 0.5]`."""
        picked = np.atleast_1d(np.arange(len(self))[rows])
        return self._with(
            {record: array[picked] for record, array in self._parts().items()},
            boxes=self.boxes[picked],
            scores=self.scores[picked],
            labels=self.labels[picked],
            names=[self.names[row] for row in picked],
        )

    def _parts(self) -> Parts:
        """What they carry beside their boxes, scores and labels."""
        owners = (self.stages[record.stage] if record.stage else self for record in self._carried)
        arrays = {
            r: getattr(owner, r.field) for r, owner in zip(self._carried, owners, strict=True)
        }
        return {record: array for record, array in arrays.items() if array is not None}

    def _with(self, parts: Parts, **changes: Any) -> "Detections":
        """The `changes` are of its own fields, and go before any part's."""

        def of(stage: str | None) -> dict[str, Any]:
            return {record.field: array for record, array in parts.items() if record.stage == stage}

        stages = {name: dataclasses.replace(old, **of(name)) for name, old in self.stages.items()}
        return dataclasses.replace(self, **of(None) | changes, stages=stages)

    def _mapped(self, scale: Sequence[float], shift: Sequence[float] = (0, 0)) -> Parts:
        """Its points, scaled and then shifted. Those of a stage that did not run stay 0."""
        mapped = {}
        for record, points in self._parts().items():
            if record.coordinates in ("points", "points with depth"):
                third = 1 if record.coordinates == "points" else scale[0]
                moved = points * np.array([*scale, third], "f") + np.array([*shift, 0], "f")
                ran = self.stages[record.stage].ran[:, None, None] if record.stage else True
                mapped[record] = np.where(ran, moved, 0)
        return mapped

    def _repr_html_(self) -> str:
        """For a notebook."""
        return as_html(self.names, self.scores, self.boxes, self.limits_hit)

    def image_mask(self, index: int) -> NDArray[np.float32]:
        """One detection's mask over the whole picture, as [H,W] probabilities."""
        window, chances = self._mask_window(index)
        pasted = np.zeros(self._size, np.float32)
        pasted[window] = chances
        return pasted

    def to_supervision(self) -> Any:
        """As `supervision.Detections`, with the names under `class_name`, and any masks pasted.

        The corners of rotated boxes are under `xyxyxyxy`, where its annotators look for them.
        A stage's results are under names such as `reid_vector`.
        """
        masks, data = None, {"class_name": np.array(self.names, str)}
        if self.rotated_boxes is not None:
            data["xyxyxyxy"] = self._shapes.corners
        data |= {
            name: x for name in ("values", "class_scores") if (x := vars(self)[name]) is not None
        }
        for stage, results in self.stages.items():
            data |= {f"{stage}_{name}": np.array(x) for name, x in results.as_columns().items()}
        if self.masks is not None and len(self):
            masks = np.array([self.image_mask(row) > 0.5 for row in range(len(self))])
        return require("supervision").Detections(
            xyxy=self.boxes.copy(),
            mask=masks,
            confidence=self.scores.copy(),
            class_id=self.labels.astype(int),
            data=data,
        )

    def _mask_window(self, index: int) -> tuple[Window, NDArray[Any]]:
        """The part of the picture that a mask reaches, and its values there."""
        if self.masks is None:
            raise ValueError("this model gives no masks")
        mask = self.masks[index]
        if (region := self._paste_in) is None:
            whole = slice(0, self._size[0]), slice(0, self._size[1])
            return (whole, mask) if mask.shape == self._size else enlarge(mask, self._size)
        box = self.boxes[index] - np.array([region.left, region.top] * 2, np.float32)
        room = (
            min(region.height, self._size[0] - region.top),
            min(region.width, self._size[1] - region.left),
        )
        (rows, columns), chances = paste_mask(mask, box, max(room[0], 0), max(room[1], 0))
        rows = slice(rows.start + region.top, rows.stop + region.top)
        return (rows, slice(columns.start + region.left, columns.stop + region.left)), chances


def box_fields(boxes: Boxes) -> dict[str, Any]:
    """As a `Detections` holds them."""
    rotated = boxes.numbers if isinstance(boxes, Rotated) else None
    return {"boxes": boxes.bounds, "rotated_boxes": rotated}


def canonical(outputs: Tensors) -> Tensors:
    """Any form of `outputs`, as the default one."""
    outputs = dict(outputs)
    if (rows := outputs.pop(contract.PACKED, None)) is not None:
        outputs[contract.COUNT] = rows.any(axis=2).sum(axis=1, keepdims=True)
        parts = (rows[..., :4], rows[..., 4], rows[..., 5])
        outputs |= zip((contract.BOXES, contract.SCORES, contract.CLASSES), parts, strict=True)
    outputs[contract.CLASSES] = outputs[contract.CLASSES].astype(np.int32, copy=False)
    return outputs


def unpack(outputs: Tensors, row: int, metadata: Metadata, size: tuple[int, int]) -> Detections:
    """A row of the batch, in the pixels that the model saw: a picture of this size."""
    count = int(outputs[contract.COUNT][row, 0])
    rows = {name: tensor[row, :count].copy() for name, tensor in outputs.items()}
    parts = {record: rows[record.tensor] for record in metadata.carried}
    for record in parts:
        if record.field == "ran":
            parts[record] = parts[record] != 0
        elif record.coordinates == "mask" and metadata.pastes_masks:
            parts[record] = parts[record][:, : size[0], : size[1]]
    whole = Region(top=0, left=0, height=size[0], width=size[1])
    bare = Detections(
        boxes=rows[contract.BOXES],
        scores=rows[contract.SCORES],
        labels=rows[contract.CLASSES],
        names=[metadata.name_of(label) for label in rows[contract.CLASSES]],
        masks=None,
        keypoints=None,
        keypoint_scores=None,
        limits_hit=int(outputs[contract.LIMITS_HIT][row, 0]),
        _size=size,
        _paste_in=None if metadata.pastes_masks else metadata.crop or whole,
        stages={each.name: StageResults(each, np.zeros(count, bool)) for each in metadata.stages},
        _carried=metadata.carried,
    )
    return bare._with(parts)


def restore(found: Detections, fitted: Fitted, *, enlarges_masks: bool = True) -> Detections:
    """Undoes a fit. What lay wholly in a letterbox's bars is dropped."""
    if not fitted.changed:
        return found
    (height, width), content = fitted.original, fitted.content
    x, y = width / content[1], height / content[0]
    found = found[(found.boxes[:, 0] < content[1]) & (found.boxes[:, 1] < content[0])]
    boxes, masks, region = found._shapes.scaled((x, y)), found.masks, found._paste_in
    inside = boxes
    if isinstance(boxes, Upright):  # only the bars are cut off, since a model need not clip
        inside = Upright(np.minimum(boxes.bounds, np.array([width, height] * 2, np.float32)))
    if masks is not None and region:
        masks = _trim_masks(masks, boxes.bounds, inside.bounds)
    elif masks is not None:
        masks = masks[:, : content[0], : content[1]]
        masks = _resize_masks(masks, fitted) if enlarges_masks else masks
    if region:
        top, left = round(region.top * y), round(region.left * x)
        region = Region(
            top=top, left=left, height=round(region.height * y), width=round(region.width * x)
        )
    placed = box_fields(inside) | {"masks": masks, "_size": fitted.original, "_paste_in": region}
    return found._with(found._mapped((x, y)), **placed)


def _resize_masks(masks: NDArray[Any], fitted: Fitted) -> NDArray[Any]:
    if not len(masks):
        return np.zeros((0, *fitted.original), masks.dtype)
    return resize_planes(masks.transpose(1, 2, 0), *fitted.original).transpose(2, 0, 1)


def _trim_masks(masks: NDArray[Any], boxes: NDArray[Any], clipped: NDArray[Any]) -> NDArray[Any]:
    """A box that reached into the bars is cut back, so its mask must cover only what is left."""
    cells = masks.shape[-1]
    for row in np.flatnonzero((boxes != clipped).any(axis=1)):
        left = (clipped[row, 2:] - clipped[row, :2]) / (boxes[row, 2:] - boxes[row, :2]).clip(1e-6)
        columns, rows = (((np.arange(cells) + 0.5) * share).astype(int) for share in left)
        masks[row] = masks[row][np.ix_(rows, columns)]
    return masks
