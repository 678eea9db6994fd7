"""Hooks that keep what a detector's stages give."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN


@dataclass
class Seen:
    images: Any = None
    features: dict[str, Tensor] = field(default_factory=dict)
    rpn_head: Any = None
    proposals: Any = None
    proposal_scores: Any = None
    head: Any = None
    box_masks: Tensor | None = None

    @property
    def resized(self) -> tuple[int, int]:
        size: tuple[int, int] = self.images.image_sizes[0]
        return size


@contextmanager
def recording(model: Any, *, paste: bool) -> Iterator[Seen]:
    seen = Seen()

    def keep_images(module: object, inputs: object, outputs: Any) -> None:
        seen.images, _ = outputs

    def keep_features(module: object, inputs: object, outputs: Any) -> None:
        seen.features = {"0": outputs} if isinstance(outputs, Tensor) else outputs

    def keep_rpn_head(module: object, inputs: object, outputs: Any) -> None:
        seen.rpn_head = outputs

    def keep_head(module: object, inputs: object, outputs: Any) -> None:
        seen.head = outputs

    def keep_boxes_and_masks(module: object, inputs: Any, outputs: Any) -> None:
        (seen.proposals,) = inputs[1]
        (result,), _ = outputs
        # Pasting is checked at our own boxes, so torchvision can often be spared it.
        seen.box_masks = result.get("masks") if paste else result.pop("masks", None)

    hooks = [(model.transform, keep_images), (model.backbone, keep_features)]
    if isinstance(model, GeneralizedRCNN):
        hooks.append((model.rpn.head, keep_rpn_head))
        hooks.append((model.roi_heads.box_predictor, keep_head))
        hooks.append((model.roi_heads, keep_boxes_and_masks))
    else:
        hooks.append((model.head, keep_head))
    with ExitStack() as stack:
        if isinstance(model, GeneralizedRCNN):
            stack.enter_context(_keeping_proposal_scores(model.rpn, seen))
        for module, hook in hooks:
            stack.enter_context(module.register_forward_hook(hook))
        yield seen


@contextmanager
def _keeping_proposal_scores(rpn: Any, seen: Seen) -> Iterator[None]:
    """Its `forward` drops them, so no hook can see them."""
    filter_proposals = rpn.filter_proposals

    def keeping(*arguments: Any) -> Any:
        boxes, scores = filter_proposals(*arguments)
        (seen.proposal_scores,) = scores
        return boxes, scores

    rpn.filter_proposals = keeping
    try:
        yield
    finally:
        del rpn.filter_proposals
