"""The families whose files are not among the published ones: how each one's authors run it.

Each has a small random network with its typical file's outputs, and a pipeline in NumPy and OpenCV
from an RGB picture to what `verify` takes from a user's own code. None reads the family's spec.
"""

import math
from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2 import functional

from support import standins
from support.pictures import picture
from support.publishers import (
    Found,
    above,
    around,
    blob,
    boxed,
    corners,
    expected,
    grid,
    nms,
    pairs,
    sigmoid,
    size_of,
)
from support.standins import FOUR, FRAME, THREE, cornered, mild, sized

MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
V5_ANCHORS = (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326)
V7_ANCHORS = (12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401)
EACH_CELL = (3, 3, 3)


# The networks.


def columns(classes, more=0, side=640):
    """[B,4+classes+more,n], with a centre and a size in pixels."""

    def outputs(n, x):
        rows = n.table(x, THREE, 4 + classes + more)
        scores, rest = rows[..., 4 : 4 + classes], rows[..., 4 + classes :]
        return torch.cat([sized(rows, side), n.chances(scores), rest], 2).transpose(1, 2)

    return outputs


def chosen_rows(boxes, classes=80, more=0, count=300):
    """[B,count,6+more]: the box, the score and the label."""

    def outputs(n, x):
        rows = n.table(x, THREE, 4 + classes + more)
        scores, labels = n.chances(rows[..., 4 : 4 + classes]).max(2, keepdim=True)
        table = torch.cat([boxes(rows), scores, labels.float(), rows[..., 4 + classes :]], 2)
        return table[:, scores[0, :, 0].topk(count).indices] if count else table

    return outputs


def with_objectness(classes, before=0, after=0):
    def outputs(n, x):
        rows = n.table(x, THREE, 5 + before + classes + after, EACH_CELL)
        box, objectness, early, scores, late = rows.split([4, 1, before, classes, after], 2)
        parts = [sized(box, 640), (objectness + 3).sigmoid(), 640 * early.sigmoid()]
        return torch.cat([*parts, n.chances(scores), late], 2)

    return outputs


def and_prototypes(outputs):
    return lambda n, x: (outputs(n, x), n.planes(x, 4, 32))


def and_points(outputs, axis):
    """The last 51 numbers become 17 points on the canvas, each with a score."""

    def with_points(n, x):
        rows = outputs(n, x).movedim(axis, 2)
        points = rows[..., -51:].sigmoid() * torch.tensor([640, 640, 1.0] * 17)
        return torch.cat([rows[..., :-51], points], 2).movedim(2, axis)

    return with_points


def queries(classes, count, *, logits_first=True):
    def outputs(n, x, *mask):
        rows = n.table(x, (16,), 4 + classes)[:, :count]
        logits = n.logits(rows[..., 4:]) - 1 + sum(0 * each.sum() for each in mask)
        return (logits, sized(rows, 1)) if logits_first else (sized(rows, 1), logits)

    return outputs


def anchor_planes(n, x):
    def level(stride):
        planes = n.planes(x, stride, 255).unflatten(1, (3, 85)).movedim(2, 4)
        return torch.cat(
            [mild(planes[..., :4]), planes[..., 4:5] + 3, n.logits(planes[..., 5:])], 4
        )

    return list(map(level, THREE))


def distance_planes(n, x):
    levels = (n.planes(x, stride, 144) for stride in THREE)
    return [torch.cat([mild(planes[:, :64]), n.logits(planes[:, 64:])], 1) for planes in levels]


def two_tables(n, x):
    rows = n.table(x, THREE, 84)
    return 640 * cornered(rows), n.chances(rows[..., 4:])


def undecoded(n, x):
    rows = n.table(x, THREE, 85)
    objectness = (rows[..., 4:5] + 3).sigmoid()
    return torch.cat([mild(rows[..., :4]) + 1, objectness, n.chances(rows[..., 5:])], 2)


def scores_then_bins(n, x):
    rows = n.table(x, FOUR, 112)
    return torch.cat([n.chances(rows[..., :80]), mild(rows[..., 80:])], 2)


def with_a_softmax(n, x, mask):
    logits, boxes = queries(91, 100)(n, x, mask)
    return torch.cat([3 * logits, torch.zeros_like(logits[..., :1])], 2), boxes


# The pipelines.


@dataclass(frozen=True)
class Letterbox:
    """Ultralytics', which the YOLOs before it have too."""

    rgb: np.ndarray
    side: int = 640

    def run(self, net):
        return [output[0] for output in net(blob(self.boxed[0]) / 255)]

    @property
    def boxed(self):
        return boxed(self.rgb, self.side, 114, centred=True, whole=round)

    def back(self, found):
        _, size, pad = self.boxed
        return self._clipped(found.moved(size_of(self.rgb) / size, pad))

    def back_as_yolov5(self, found):
        ratio = min(self.side / size_of(self.rgb))
        pad = (self.side - size_of(self.rgb) * ratio) / 2
        return self._clipped(found.moved([1 / ratio] * 2, pad))

    def _clipped(self, found):
        size = size_of(self.rgb)
        return found.clipped(size)._replace(points=found.points.clip(0, size))

    def masks(self, coefficients, prototypes, boxes):
        """The prototypes are enlarged only until the padding is whole cells."""
        _, size, pad = self.boxed
        cell = math.gcd(4, *size, *pad)
        (width, height), (left, top), side = size // cell, pad // cell, self.side // cell
        rows, across = np.indices(self.rgb.shape[:2])
        for weights, (x1, y1, x2, y2) in zip(coefficients, boxes, strict=True):
            logits = cv2.resize(np.tensordot(weights, prototypes, 1), (side, side))
            logits = cv2.resize(logits[top : top + height, left : left + width], size_of(self.rgb))
            yield (logits > 0) & (across >= x1) & (across < x2) & (rows >= y1) & (rows < y2)


def results(found, **more):
    points = {"keypoints": found.points} if found.points.shape[1] else {}
    return {"boxes": found.boxes, "scores": found.scores, "labels": found.labels} | points | more


def centred(rows):
    return corners(rows[:, :2], rows[:, 2:4])


def kept(cut, iou, boxes, scores, points=None):
    return nms(above(cut, boxes, scores, points), iou, by_class=True).at(slice(300))


def labelled(cut, boxes, rows, points=None):
    """Rows whose fifth and sixth numbers are a score and a label."""
    return above(cut, boxes, rows[:, 4:5] * np.eye(80)[rows[:, 5].astype(int)], points)


def with_masks(box, restore, found, prototypes):
    """The coefficients have come through NMS in the place of points."""
    restored = restore(found)._replace(points=found.points[:, :0])
    blends = found.points.reshape(len(found.points), -1)
    return results(restored, masks=list(box.masks(blends, prototypes, restored.boxes)))


def seventeen(numbers):
    return numbers.reshape(-1, 17, 3)[..., :2]


def yolo11(net, rgb, output=0, iou=0.7):
    rows = (box := Letterbox(rgb)).run(net)[output].T
    return results(box.back(kept(0.25, iou, centred(rows), rows[:, 4:])))


def yolo11_pose(net, rgb):
    rows = (box := Letterbox(rgb)).run(net)[0].T
    return results(box.back(kept(0.25, 0.7, centred(rows), rows[:, 4:5], seventeen(rows[:, 5:]))))


def yolo11_seg(net, rgb):
    rows, prototypes = (box := Letterbox(rgb)).run(net)
    found = kept(0.25, 0.7, centred(rows.T), rows.T[:, 4:84], pairs(rows.T[:, 84:]))
    return with_masks(box, box.back, found, prototypes)


def yolo26(net, rgb):
    (rows,) = (box := Letterbox(rgb)).run(net)
    return results(box.back(labelled(0.25, rows[:, :4], rows)))


def yolo26_pose(net, rgb):
    (rows,) = (box := Letterbox(rgb)).run(net)
    return results(box.back(labelled(0.25, rows[:, :4], rows, seventeen(rows[:, 6:]))))


def yolo26_seg(net, rgb):
    rows, prototypes = (box := Letterbox(rgb)).run(net)
    found = labelled(0.25, rows[:, :4], rows, pairs(rows[:, 6:]))
    return with_masks(box, box.back, found, prototypes)


def deepstream_yolo(net, rgb):
    (rows,) = (box := Letterbox(rgb)).run(net)
    found = nms(labelled(0.25, rows[:, :4], rows), 0.45, by_class=True)
    return results(box.back(found.at(slice(300))))


def yolo_nas(net, rgb):
    box = Letterbox(rgb)
    return results(box.back(kept(0.25, 0.7, *box.run(net))))


def yolov8_raw(net, rgb):
    levels = (box := Letterbox(rgb)).run(net)
    rows = np.concatenate([planes.reshape(144, -1).T for planes in levels])
    cells, stride = grid(640, 640, THREE)
    boxes = around((cells + 0.5) * stride, expected(rows[:, :64]) * stride)
    return results(box.back(kept(0.25, 0.7, boxes, sigmoid(rows[:, 64:]))))


def yolov5(net, rgb):
    (rows,) = (box := Letterbox(rgb)).run(net)
    return results(box.back_as_yolov5(kept(0.25, 0.45, centred(rows), rows[:, 4:5] * rows[:, 5:])))


def yolov5_face(net, rgb):
    (rows,) = (box := Letterbox(rgb)).run(net)
    found = kept(0.6, 0.5, centred(rows), rows[:, 4:5] * rows[:, 15:], pairs(rows[:, 5:15]))
    return results(box.back_as_yolov5(found))


def yolov5_seg(net, rgb):
    rows, prototypes = (box := Letterbox(rgb)).run(net)
    found = kept(0.25, 0.45, centred(rows), rows[:, 4:5] * rows[:, 5:85], pairs(rows[:, 85:]))
    return with_masks(box, box.back_as_yolov5, found, prototypes)


def without_a_grid(net, rgb, anchors):
    boxes, scores, box = [], [], Letterbox(rgb)
    for planes, stride, sides in zip(
        box.run(net), THREE, np.reshape(anchors, (3, 3, 1, 2)), strict=True
    ):
        rows = sigmoid(planes).reshape(3, -1, 85)
        centres = (2 * rows[..., :2] - 0.5 + grid(640, 640, [stride])[0]) * stride
        sizes = 4 * rows[..., 2:4] ** 2 * sides
        boxes.append(corners(centres.reshape(-1, 2), sizes.reshape(-1, 2)))
        scores.append((rows[..., 4:5] * rows[..., 5:]).reshape(-1, 80))
    return results(box.back_as_yolov5(kept(0.25, 0.45, np.vstack(boxes), np.vstack(scores))))


def yolox(net, rgb):
    rows = net(blob(boxed(rgb[..., ::-1], 416, 114, centred=False)[0]))[0][0]
    cells, stride = grid(416, 416, THREE)
    boxes = corners((cells + rows[:, :2]) * stride, np.exp(rows[:, 2:4]) * stride)
    found = kept(0.3, 0.45, boxes, rows[:, 4:5] * rows[:, 5:]).at(slice(100))
    return results(found.moved([max(size_of(rgb)) / 416] * 2))


def nanodet_plus(net, rgb):
    rows = net(blob((cv2.resize(rgb[..., ::-1], (416, 416)) - MEAN[::-1]) / STD[::-1]))[0][0]
    cells, stride = grid(416, 416, FOUR)
    found = kept(0.35, 0.6, around(cells * stride, expected(rows[:, 80:]) * stride), rows[:, :80])
    return results(found.at(slice(100)).moved(size_of(rgb) / 416).clipped(size_of(rgb)))


def ultralytics_rtdetr(net, rgb):
    rows = net(blob(cv2.resize(rgb, (640, 640))) / 255)[0][0]
    return results(labelled(0.25, centred(rows), rows).moved(size_of(rgb)))


def ultralytics_rtdetr_old(net, rgb):
    rows = net(blob(cv2.resize(rgb, (640, 640))) / 255)[0][0]
    return results(above(0.25, centred(rows), rows[:, 4:]).moved(size_of(rgb)))


def authors_rtdetr(net, rgb):
    pixels = np.array(Image.fromarray(rgb).resize((640, 640), Image.Resampling.BILINEAR))
    labels, boxes, scores = (each[0] for each in net(blob(pixels) / 255, size_of(rgb)[None]))
    return results(Found(boxes, scores, labels, np.zeros((300, 0, 2))).at(scores > 0.6))


def by_torchvision(rgb, size, **options):
    planes = functional.resize(torch.tensor(rgb).permute(2, 0, 1), size, **options)
    return planes.permute(1, 2, 0).numpy()


def best_pairs(logits, boxes, size):
    order = np.argsort(-logits, axis=None, kind="stable")[:300]
    rows, labels = np.divmod(order, logits.shape[1])
    found = Found(
        centred(boxes[rows]), sigmoid(logits[rows, labels]), labels, np.zeros((300, 0, 2))
    )
    return found.at(found.scores > 0.5).moved(size)


def optimum_rt_detr(net, rgb):
    logits, boxes = net(blob(by_torchvision(rgb, [640, 640])) / 255)
    return results(best_pairs(logits[0], boxes[0], size_of(rgb)))


def rfdetr(net, rgb):
    pixels = by_torchvision(rgb.astype(np.float32), [384, 384], antialias=False)
    boxes, logits = net(blob((pixels - MEAN) / STD))
    return results(best_pairs(logits[0], boxes[0], size_of(rgb)).clipped(size_of(rgb)))


def optimum_detr(net, rgb):
    pixels = by_torchvision(rgb, [800, 800 * rgb.shape[1] // rgb.shape[0]])
    logits, boxes = net(blob((pixels - MEAN) / STD), np.ones((1, 64, 64), np.int64))
    chances = np.exp(logits[0]) / np.exp(logits[0]).sum(1, keepdims=True)
    return results(above(0.5, centred(boxes[0]), chances[:, :-1]).moved(size_of(rgb)))


def in_pixels(rows):
    return 640 * cornered(rows)


def as_fractions(rows):
    return sized(rows, 1)


def a_score_for_each_class(n, x):
    rows = n.table(x, (32,), 84)[:, :300]
    return torch.cat([as_fractions(rows), n.chances(rows[..., 4:])], 2)


FAMILIES = {
    "yolo11": (columns(80), yolo11),
    "yolo11_pose": (and_points(columns(1, 51), axis=1), yolo11_pose),
    "yolo11_seg": (and_prototypes(columns(80, 32)), yolo11_seg),
    "yolo26": (chosen_rows(in_pixels), yolo26),
    "yolo26_pose": (and_points(chosen_rows(in_pixels, 1, 51), axis=2), yolo26_pose),
    "yolo26_seg": (and_prototypes(chosen_rows(in_pixels, more=32)), yolo26_seg),
    "deepstream_yolo": (chosen_rows(in_pixels, count=0), deepstream_yolo),
    "yolo_nas": (two_tables, yolo_nas),
    "yolov8_raw": (distance_planes, yolov8_raw),
    "yolov9": (
        lambda n, x: (columns(80)(n, x), columns(80)(n, x)),
        partial(yolo11, output=1, iou=0.45),
    ),
    "yolov5": (with_objectness(80), yolov5),
    "yolov5_face": (with_objectness(1, before=10), yolov5_face),
    "yolov5_seg": (and_prototypes(with_objectness(80, after=32)), yolov5_seg),
    "yolov5_raw": (anchor_planes, partial(without_a_grid, anchors=V5_ANCHORS)),
    "yolov7_raw": (anchor_planes, partial(without_a_grid, anchors=V7_ANCHORS)),
    "yolox": (undecoded, yolox),
    "nanodet_plus": (scores_then_bins, nanodet_plus),
    "ultralytics_rtdetr": (chosen_rows(as_fractions), ultralytics_rtdetr),
    "ultralytics_rtdetr_old": (a_score_for_each_class, ultralytics_rtdetr_old),
    "authors_rtdetr": (standins.deimv2, authors_rtdetr),
    "optimum_rt_detr": (queries(80, 300), optimum_rt_detr),
    "rfdetr": (queries(91, 300, logits_first=False), rfdetr),
    "optimum_detr": (with_a_softmax, optimum_detr),
}


@cache
def network_of(name, input_names, output_names):
    outputs, pipeline = FAMILIES[name]
    inputs = standins.fed_by(lambda net: pipeline(net, picture(0, *FRAME)))
    return standins.exported(name, standins.Random(outputs), inputs, input_names, output_names)
