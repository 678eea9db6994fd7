"""The names and flags that a compiled model shares with every host."""

import re
from enum import IntFlag

IMAGES = "images"
IMAGE_SIZES = "image_sizes"
THRESHOLDS = "thresholds"
IOU = "iou"

COUNT = "num_detections"
BOXES = "detection_boxes"
ROTATED_BOXES = "detection_rotated_boxes"
SCORES = "detection_scores"
CLASSES = "detection_classes"
MASKS = "detection_masks"
KEYPOINTS = "detection_keypoints"
KEYPOINT_SCORES = "detection_keypoint_scores"
VALUES = "detection_values"
CLASS_SCORES = "detection_class_scores"
PACKED = "detections"
LIMITS_HIT = "limits_hit"

BOX_MASK_CELLS = 56
"""The side of a mask over a box, where it is a blend of prototypes and has no size of its own."""


class Limit(IntFlag):
    """The bits of `limits_hit`: each is a bound that may have changed a picture's answer."""

    PROPOSAL_ROUNDS = 1
    CANDIDATES = 2
    DETECTION_ROUNDS = 4
    PICTURE_SIZE = 8
    ROI_SAMPLES = 16
    NON_FINITE = 32
    NARROWED = 64
    CONTROLS = 128


_ADVICE = {
    Limit.PROPOSAL_ROUNDS: "raise `proposals.nms.rounds`",
    Limit.CANDIDATES: "raise `postprocess.nms.candidates`",
    Limit.DETECTION_ROUNDS: "raise `postprocess.nms.rounds`",
    Limit.PICTURE_SIZE: "the size is outside `input.max_height`, `input.max_width` or `pad`",
    Limit.ROI_SAMPLES: "raise `model.roi_samples`",
    Limit.NON_FINITE: "NaN or infinity arose: check the pixels, the weights and the precision",
    Limit.NARROWED: "the runtime computed fp32 parts in bf16 or fp16: set it to keep to fp32",
    Limit.CONTROLS: "a value of `thresholds` or `iou` is outside 0 to 1",
}


def advice(limits_hit: int) -> str:
    return "; ".join(text for limit, text in _ADVICE.items() if limits_hit & limit)


def is_background(name: str) -> bool:
    return bool(re.fullmatch(r"_*(background|bg)_*", name, re.IGNORECASE))


OVERLAP = 0.2
"""The share that neighbouring tiles have in common, by default."""
