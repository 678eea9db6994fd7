"""All that a one-stage detector considered for a picture, from its own head and box coder."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection import FCOS
from torchvision.models.detection.ssd import SSD

from detc.compiler.reference import Array, Candidates, Rows, Slack
from detc.compiler.reference.torchvision.candidates import as_rows, detection_candidates
from detc.compiler.reference.torchvision.recording import Seen
from detc.compiler.reference.torchvision.selection import Selection


@dataclass(frozen=True)
class DenseHead:
    model: Any
    seen: Seen
    selection: Selection

    def outputs(self) -> dict[str, Array]:
        return {name: tensor[0].numpy() for name, tensor in self.seen.head.items()}

    def candidates(self, slack: Slack) -> Candidates:
        model, size = self.model, self.seen.resized
        lists = self._by_class() if isinstance(model, SSD) else self._by_level(slack)
        top = model.topk_candidates
        return detection_candidates(
            model, lists, slack, size=size, selection=self.selection, top=top
        )

    def _boxes(self) -> Tensor:
        model, features = self.model, list(self.seen.features.values())
        (anchors,) = model.anchor_generator(self.seen.images, features)
        decode = (
            model.box_coder.decode if isinstance(model, FCOS) else model.box_coder.decode_single
        )
        boxes: Tensor = decode(self.seen.head["bbox_regression"][0], anchors)
        return boxes

    def _by_class(self) -> Iterator[Rows]:
        boxes, chances = self._boxes(), self.seen.head["cls_logits"][0].softmax(1)
        for label in range(1, chances.shape[1]):
            yield as_rows(boxes, chances[:, label], torch.full((len(boxes),), label))

    def _by_level(self, slack: Slack) -> Iterator[Rows]:
        boxes, scores = self._boxes(), self.seen.head["cls_logits"][0].sigmoid()
        if isinstance(self.model, FCOS):
            scores = (scores * self.seen.head["bbox_ctrness"][0].sigmoid()).sqrt()
        cells = [feature[0, 0].numel() for feature in self.seen.features.values()]
        counts = [count * len(boxes) // sum(cells) for count in cells]
        for own_boxes, own_scores in zip(boxes.split(counts), scores.split(counts), strict=True):
            rows, labels = torch.where(own_scores > slack.lowest_near(self.model.score_thresh))
            yield as_rows(own_boxes[rows], own_scores[rows, labels], labels)
