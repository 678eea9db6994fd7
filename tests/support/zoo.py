"""A small, calibrated detector of each family, made of torchvision's own parts."""

from collections import OrderedDict
from functools import cache, partial

from torch import nn
from torchvision.models import detection
from torchvision.models.detection import faster_rcnn, fcos, keypoint_rcnn, mask_rcnn, ssdlite
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork, MultiScaleRoIAlign

from support.calibration import calibrated

WIDTH = 8
CLASSES = 5
LEVELS = ["0", "1"]
SIZES = {"min_size": 90, "max_size": 130}
RATIOS = ((0.5, 1.0, 2.0),) * 2


class Backbone(nn.Module):
    """Two levels, at strides 4 and 8."""

    def __init__(self, channels=3, width=WIDTH, activation=nn.ReLU):
        super().__init__()
        self.out_channels = width
        self.first = Conv2dNormActivation(channels, width, 5, 4, activation_layer=activation)
        self.second = Conv2dNormActivation(width, width, stride=2, activation_layer=activation)
        self.fpn = FeaturePyramidNetwork([width, width], width)

    def forward(self, images):
        first = self.first(images)
        return self.fpn(OrderedDict(zip(LEVELS, (first, self.second(first)), strict=True)))


def pooler(size, ratio=2, levels=LEVELS):
    return MultiScaleRoIAlign(levels, size, ratio, canonical_scale=56)


def _rcnn(kind, classes, channels, options):
    defaults = SIZES | {
        "rpn_anchor_generator": AnchorGenerator(((16,), (40,)), RATIOS),
        "rpn_pre_nms_top_n_test": 120,
        "rpn_post_nms_top_n_test": 60,
        "box_roi_pool": pooler(5),
        "box_predictor": faster_rcnn.FastRCNNPredictor(24, classes),
        "box_detections_per_img": 20,
    }
    options = defaults | options
    backbone = options.pop("backbone", None) or Backbone(channels)
    height, width = options["box_roi_pool"].output_size
    head = faster_rcnn.TwoMLPHead(backbone.out_channels * height * width, 24)
    return kind(backbone, box_head=head, **options)


def faster(classes=CLASSES, channels=3, **options):
    return _rcnn(detection.FasterRCNN, classes, channels, options)


def mask(classes=CLASSES, channels=3, **options):
    heads = {
        "mask_roi_pool": pooler(7),
        "mask_head": mask_rcnn.MaskRCNNHeads(WIDTH, [WIDTH], 1),
        "mask_predictor": mask_rcnn.MaskRCNNPredictor(WIDTH, WIDTH, classes),
    }
    return _rcnn(detection.MaskRCNN, classes, channels, heads | options)


def keypoint(classes=2, channels=3, points=4, **options):
    heads = {
        "keypoint_roi_pool": pooler(7),
        "keypoint_head": keypoint_rcnn.KeypointRCNNHeads(WIDTH, [WIDTH]),
        "keypoint_predictor": keypoint_rcnn.KeypointRCNNPredictor(WIDTH, points),
    }
    return _rcnn(detection.KeypointRCNN, classes, channels, heads | options)


def retina(classes=CLASSES, channels=3, **options):
    anchors = AnchorGenerator(((16, 22), (40, 52)), RATIOS)
    own = {"anchor_generator": anchors, "topk_candidates": 150, "detections_per_img": 30}
    return detection.RetinaNet(Backbone(channels), classes, **SIZES | own | options)


def fcos_(classes=CLASSES, channels=3, **options):
    # Its GroupNorm has 32 groups.
    own = {
        "anchor_generator": AnchorGenerator(((4,), (8,)), ((1.0,),) * 2),
        "head": fcos.FCOSHead(64, 1, classes, num_convs=1),
        "topk_candidates": 150,
        "detections_per_img": 30,
    }
    return detection.FCOS(Backbone(channels, 64), classes, **SIZES | own | options)


def ssd(classes=CLASSES, channels=3, activation=nn.ReLU, **options):
    backbone = Backbone(channels, activation=activation)
    backbone.out_channels = [WIDTH, WIDTH]
    anchors = DefaultBoxGenerator([[2], [2]], min_ratio=0.2, max_ratio=0.5)
    own = {"topk_candidates": 40, "detections_per_img": 30}
    return detection.ssd.SSD(backbone, anchors, (80, 64), classes, **own | options)


def lite(classes=CLASSES, channels=3, **options):
    head = ssdlite.SSDLiteHead([WIDTH] * 2, [4, 4], classes, partial(nn.BatchNorm2d, eps=1e-3))
    return ssd(classes, channels, nn.Hardswish, head=head, **options)


FAMILIES = {
    "faster": faster,
    "mask": mask,
    "keypoint": keypoint,
    "retina": retina,
    "fcos": fcos_,
    "ssd": ssd,
    "ssdlite": lite,
}


def make(family, **options):
    return calibrated(partial(FAMILIES[family], **options), options.get("channels", 3))


@cache
def model(family):
    """Shared between tests, so never to be changed."""
    return make(family)
