"""Sets what a spec wrote on a detector, and leaves all else as it is."""

from typing import Any

import torch
from torch import Tensor

from detc.compiler.frontends.torchvision.families import family_of
from detc.compiler.program import Size
from detc.compiler.spec.entries import flatten
from detc.compiler.spec.schema import Preprocess, Settings
from detc.compiler.spec.vocabulary import OFF


def apply(written: Settings, model: Any, only: list[int] | None) -> None:
    _configure_transform(written.preprocess, model.transform)
    given = flatten(written)
    for attribute in family_of(model).attributes:
        if given.get(f"{attribute.step}.{OFF}"):
            attribute.write(model, -1.0)
        elif attribute.key in given:
            attribute.write(model, given[attribute.key])
    heads = getattr(model, "roi_heads", model)
    if written.postprocess.masks.off:
        heads.mask_roi_pool = None
    if written.postprocess.keypoints.off:
        heads.keypoint_roi_pool = None
    if only is not None:
        _keep_only(heads, torch.tensor(only))


def pad_to(transform: Any, canvas: Size) -> None:
    """As if the batch also held a picture as large as the canvas."""
    batch_images = transform.batch_images

    def on_the_canvas(images: list[Tensor], size_divisible: int) -> Any:
        larger = torch.zeros(len(images[0]), *canvas)
        return batch_images([*images, larger], 1)[:-1]

    transform.batch_images = on_the_canvas


def _configure_transform(steps: Preprocess, transform: Any) -> None:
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
    if steps.pad.off:
        transform.size_divisible = 1
    elif steps.pad.multiple:
        transform.size_divisible = steps.pad.multiple


def _keep_only(owner: Any, labels: Tensor) -> None:
    """Lifts torchvision's limit, drops the other classes, and applies the limit again."""
    postprocess, limit = owner.postprocess_detections, owner.detections_per_img

    def filtered(*arguments: Any) -> Any:
        owner.detections_per_img = None
        found = postprocess(*arguments)
        owner.detections_per_img = limit
        if isinstance(found, tuple):  # an R-CNN's boxes, scores and labels, each by picture
            rows = torch.isin(found[2][0], labels)
            return tuple([part[0][rows][:limit]] for part in found)
        rows = torch.isin(found[0]["labels"], labels)
        return [{name: part[rows][:limit] for name, part in found[0].items()}]

    owner.postprocess_detections = filtered
