"""What a state dict's names and shapes say about the model that it came from."""

from detc.compiler.frontends.pytorch.checkpoint import Tensors

# The models whose COCO_V1 weights set BatchNorm's eps to 0.
ZERO_EPS = (
    "fasterrcnn_resnet50_fpn",
    "maskrcnn_resnet50_fpn",
    "keypointrcnn_resnet50_fpn",
    "retinanet_resnet50_fpn",
)


def architecture(state: Tensors) -> str | None:
    """The likely builder. Weights cannot tell the 320-pixel MobileNet R-CNN from the other."""

    def has(prefix: str) -> bool:
        return any(name.startswith(prefix) for name in state)

    if has("backbone.scale_weight"):
        return "ssd300_vgg16"
    if has("backbone.extra.") and has("backbone.features.1.0.1."):
        return "ssdlite320_mobilenet_v3_large"
    if has("backbone.body.16.") and has("backbone.body.15.block.") and has("rpn."):
        return None if has("roi_heads.mask") else "fasterrcnn_mobilenet_v3_large_fpn"
    if not _is_resnet50(state):
        return None
    if has("head.regression_head.bbox_ctrness"):
        return "fcos_resnet50_fpn"
    if has("head."):
        # Either may have been given the other's head, but only v2 makes P6 from the body itself.
        p6 = state.get("backbone.fpn.extra_blocks.p6.weight")
        from_the_body = p6 is not None and p6.shape[1] == 2048
        return "retinanet_resnet50_fpn_v2" if from_the_body else "retinanet_resnet50_fpn"
    if has("roi_heads.keypoint"):
        return "keypointrcnn_resnet50_fpn"
    family = "maskrcnn" if has("roi_heads.mask") else "fasterrcnn"
    return f"{family}_resnet50_fpn_v2" if has("rpn.head.conv.1.") else f"{family}_resnet50_fpn"


def _is_resnet50(state: Tensors) -> bool:
    last = state.get("backbone.body.layer3.5.conv2.weight")
    deeper = "backbone.body.layer3.6.conv1.weight" in state
    bottleneck = "backbone.body.layer3.5.conv3.weight" in state
    return last is not None and last.shape[:2] == (256, 256) and bottleneck and not deeper


def class_count(state: Tensors) -> int | None:
    if (scores := state.get("roi_heads.box_predictor.cls_score.weight")) is not None:
        return len(scores)
    # A dense head predicts, for each anchor, every class and four offsets.
    for scores_at, offsets_at in (
        ("cls_logits", "bbox_reg"),
        ("module_list.0", "module_list.0"),
        ("module_list.0.1", "module_list.0.1"),
    ):
        scores = state.get(f"head.classification_head.{scores_at}.weight")
        offsets = state.get(f"head.regression_head.{offsets_at}.weight")
        if scores is not None and offsets is not None:
            return len(scores) * 4 // len(offsets)
    return None


def anchors_per_cell(state: Tensors) -> int | None:
    for name in ("rpn.head.bbox_pred.weight", "head.regression_head.bbox_reg.weight"):
        if name in state:
            return len(state[name]) // 4
    return None


def channels(state: Tensors) -> int:
    stems = (tensor for name, tensor in state.items() if name in STEM_WEIGHTS)
    return next((tensor.shape[1] for tensor in stems), 3)


def has_frozen_norms(state: Tensors) -> bool:
    """torchvision freezes BatchNorm when it starts from trained weights. That drops the counter."""
    return not any(name.endswith("num_batches_tracked") for name in state)


STEMS = (
    "backbone.body.conv1",
    "backbone.body.0.0",
    "backbone.features.0",
    "backbone.features.0.0.0",
)
STEM_WEIGHTS = {f"{stem}.weight" for stem in STEMS}
