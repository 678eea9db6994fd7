"""Sets what a spec wrote on a detector, and leaves all else as it is."""

from typing import Any

import torch
from torch import Tensor

from detc.compiler.reference.steps.placing import Size
from detc.compiler.reference.torchvision.selection import Selection
from detc.compiler.spec.schema import Preprocess, Resize, Settings
from detc.compiler.spec.schema.postprocess import Proposals

_NO_THRESHOLD = -1.0


def unresized(image: Tensor, target: object = None) -> tuple[Tensor, object]:
    """The `resize` of a transform that does not."""
    return image, target


def apply(written: Settings, model: Any, selection: Selection) -> None:
    _configure_transform(written.preprocess, model.transform)
    if rpn := getattr(model, "rpn", None):
        _configure_proposals(written.proposals, rpn)
    steps, heads = written.postprocess, getattr(model, "roi_heads", model)
    _set_given(
        heads,
        score_thresh=_NO_THRESHOLD if steps.threshold.off else steps.threshold.score,
        topk_candidates=steps.top.n,
        nms_thresh=steps.nms.iou,
        detections_per_img=steps.limit.n,
    )
    if steps.masks.off:
        heads.mask_roi_pool = None
    if steps.keypoints.off:
        heads.keypoint_roi_pool = None
    selection.impose(heads)


def _configure_proposals(steps: Proposals, rpn: Any) -> None:
    threshold = _NO_THRESHOLD if steps.threshold.off else steps.threshold.score
    _set_given(rpn, score_thresh=threshold, nms_thresh=steps.nms.iou)
    if steps.top.n:
        rpn._pre_nms_top_n["testing"] = steps.top.n
    if steps.limit.n:
        rpn._post_nms_top_n["testing"] = steps.limit.n


def _set_given(owner: Any, **values: object) -> None:
    for name, value in values.items():
        if value is not None:
            setattr(owner, name, value)


def pad_to(transform: Any, canvas: Size) -> None:
    """As if the batch also held a picture as large as the canvas."""
    batch_images = transform.batch_images

    def on_the_canvas(images: list[Tensor], size_divisible: int) -> Any:
        larger = torch.zeros(len(images[0]), *canvas)
        return batch_images([*images, larger], 1)[:-1]

    transform.batch_images = on_the_canvas


def is_torchvisions(resize: Resize) -> bool:
    """Whether its transform can resize so. If not, the picture is resized before it."""
    is_plain = resize.round in (None, "down") and resize.filter in (None, "linear")
    return is_plain and not resize.fit and not resize.multiple


def _configure_transform(steps: Preprocess, transform: Any) -> None:
    if steps.normalize.off:
        transform.image_mean, transform.image_std = [0.0], [1.0]
    for name, values in steps.normalize.statistics.items():
        setattr(transform, f"image_{name}", values)
    if steps.resize.off or not is_torchvisions(steps.resize):
        transform.resize = unresized
    elif steps.resize.height:
        _resize_again(transform)
        transform.fixed_size = (steps.resize.width, steps.resize.height)
    elif steps.resize.min or steps.resize.max:
        _resize_again(transform)
        transform.fixed_size = None
        if steps.resize.min:
            transform.min_size = (steps.resize.min,)
        if steps.resize.max:
            transform.max_size = steps.resize.max
    if steps.pad.off:
        transform.size_divisible = 1
    elif steps.pad.multiple:
        transform.size_divisible = steps.pad.multiple


def _resize_again(transform: Any) -> None:
    if vars(transform).get("resize") is unresized:
        del transform.resize
