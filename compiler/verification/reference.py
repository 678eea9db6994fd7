"""The torchvision model's own `forward`, with what the spec wrote set on it."""

import copy
import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import boxes as box_ops

from detc.compiler.planning import knobs
from detc.compiler.planning.plan import Plan
from detc.compiler.spec.vocabulary import parent
from detc.runtime.pictures import Pixels

Array = NDArray[Any]


@dataclass(frozen=True)
class Suppression:
    """One call of torchvision's NMS."""

    boxes: Array
    scores: Array
    groups: Array
    iou: float
    kept: Array


@dataclass
class Trace:
    """One picture's result, and the tensors on the way to it."""

    frame: tuple[int, int]
    source: tuple[int, int]
    """The size of what the model was given, after any crop."""
    origin: Array
    """Where that lies in the frame, as x, y."""
    images: Any = None
    features: dict[str, Tensor] = field(default_factory=dict)
    proposals: Tensor | None = None
    suppressions: list[Suppression] = field(default_factory=list)
    box_masks: Array | None = None
    result: dict[str, Array] = field(default_factory=dict)
    """In the frame's pixels."""

    @property
    def resized(self) -> tuple[int, int]:
        size: tuple[int, int] = self.images.image_sizes[0]
        return size

    @property
    def ratio(self) -> Array:
        """Source pixels for each pixel of the canvas, as x, y."""
        return np.array(self.source[::-1], np.float32) / np.array(self.resized[::-1], np.float32)

    def to_frame(self, boxes: Array) -> Array:
        moved: Array = boxes * np.tile(self.ratio, 2) + np.tile(self.origin, 2)
        return moved

    def to_canvas(self, boxes: Array) -> Array:
        moved: Array = (boxes - np.tile(self.origin, 2)) / np.tile(self.ratio, 2)
        return moved


class Reference:
    def __init__(self, plan: Plan, *, alone: bool = False) -> None:
        """`alone` leaves out the shared canvas of any-size input."""
        self.plan = plan
        self.model: Any = copy.deepcopy(plan.model)
        self._alone = alone
        self._configure_transform()
        for key, path in plan.family.knobs.items():
            if plan.written.is_off(parent(key)):
                knobs.put(self.model, path, -1.0)
            elif plan.written[key] is not None:
                knobs.put(self.model, path, plan.written[key])
        self._configure_heads()

    def __call__(self, pixels: Pixels) -> Trace:
        crop = self.plan.written.settings.preprocess.crop
        frame, top, left = pixels.shape[:2], crop.top or 0, crop.left or 0
        pixels = pixels[top:, left:][: crop.height, : crop.width]
        picture = torch.tensor(np.ascontiguousarray(pixels)).permute(2, 0, 1)
        picture = picture / 255 if picture.dtype == torch.uint8 else picture
        trace = Trace(frame, pixels.shape[:2], np.array([left, top], np.float32))
        hooks = self._record(trace)
        try:
            with torch.no_grad(), _watching_nms(trace.suppressions):
                (result,) = self.model([picture])
        finally:
            for hook in hooks:
                hook.remove()
        result.pop("masks", None)
        trace.result = {name: tensor.numpy() for name, tensor in result.items()}
        trace.result["boxes"] += np.tile(trace.origin, 2)
        if "keypoints" in trace.result:
            trace.result["keypoints"][..., :2] += trace.origin
        return trace

    def _record(self, trace: Trace) -> list[Any]:
        def transform(module: object, inputs: object, outputs: Any) -> None:
            trace.images = outputs[0]

        def backbone(module: object, inputs: object, outputs: Any) -> None:
            trace.features = {"0": outputs} if isinstance(outputs, Tensor) else outputs

        def roi_heads(module: object, inputs: Any, outputs: Any) -> None:
            trace.proposals = inputs[1][0]
            if "masks" in outputs[0][0]:
                # Pasting is checked at our own boxes, so torchvision is spared it here.
                trace.box_masks = outputs[0][0].pop("masks")[:, 0].numpy()

        for module in self.model.modules() if self._alone else ():
            if hasattr(module, "map_levels"):
                module.scales = None
        hooks = [
            hook for hook in (transform, backbone, roi_heads) if hasattr(self.model, hook.__name__)
        ]
        return [getattr(self.model, hook.__name__).register_forward_hook(hook) for hook in hooks]

    def _configure_transform(self) -> None:
        steps, transform = self.plan.written.settings.preprocess, self.model.transform
        if steps.normalize.off:
            transform.image_mean, transform.image_std = [0.0], [1.0]
        transform.image_mean = steps.normalize.mean or transform.image_mean
        transform.image_std = steps.normalize.std or transform.image_std
        if steps.resize.off:
            transform.resize = lambda image, target=None: (image, target)
        elif steps.resize.height:
            transform.fixed_size = (steps.resize.width, steps.resize.height)
        elif steps.resize.min or steps.resize.max:
            transform.fixed_size = None
            transform.min_size = (steps.resize.min or transform.min_size[-1],)
            transform.max_size = steps.resize.max or transform.max_size
        transform.size_divisible = (
            1 if steps.pad.off else steps.pad.multiple or transform.size_divisible
        )
        if (steps.pad.height or self.plan.input.any_size) and not self._alone:
            # As if the batch also held a picture as large as the canvas.
            batch_images, larger = transform.batch_images, self.plan.geometry.canvas
            transform.batch_images = lambda images, size_divisible: batch_images(
                [*images, torch.zeros(len(images[0]), *larger)], 1
            )[:1]

    def _configure_heads(self) -> None:
        heads = getattr(self.model, "roi_heads", self.model)
        if self.plan.written.is_off("postprocess.masks"):
            heads.mask_roi_pool = None
        if self.plan.written.is_off("postprocess.keypoints"):
            heads.keypoint_roi_pool = None
        if self.plan.only is not None:
            _keep_only(heads, torch.tensor(self.plan.only))


def _watching_nms(calls: list[Suppression]) -> AbstractContextManager[object]:
    """It is a function, so no hook reaches it. Other threads' calls pass through unrecorded."""
    batched_nms, thread = box_ops.batched_nms, threading.get_ident()

    def watched(boxes: Tensor, scores: Tensor, groups: Tensor, iou: float) -> Tensor:
        kept: Tensor = batched_nms(boxes, scores, groups, iou)
        if threading.get_ident() == thread:
            calls.append(
                Suppression(boxes.numpy(), scores.numpy(), groups.numpy(), iou, kept.numpy())
            )
        return kept

    return mock.patch.object(box_ops, "batched_nms", watched)


def _keep_only(owner: Any, labels: Tensor) -> None:
    """Lifts torchvision's limit, drops the other classes, and applies the limit again."""
    postprocess, limit = owner.postprocess_detections, owner.detections_per_img

    def filtered(*arguments: Any) -> Any:
        owner.detections_per_img = None
        found = postprocess(*arguments)
        owner.detections_per_img = limit
        if isinstance(found, tuple):
            rows = torch.isin(found[2][0], labels)
            return tuple([part[0][rows][:limit]] for part in found)
        rows = torch.isin(found[0]["labels"], labels)
        return [{name: part[rows][:limit] for name, part in found[0].items()}]

    owner.postprocess_detections = filtered
