"""What the publishers of 28 ONNX detectors do around their files, in NumPy and OpenCV.

Each takes a network, an RGB picture and `quirks`. With those it does what its spec leaves out.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image


class Found(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    points: np.ndarray

    def at(self, rows):
        return Found(*(part[rows] for part in self))

    def moved(self, scale, pad=(0, 0)):
        """From the canvas, by pairs of x and y."""
        boxes = (self.boxes - np.tile(pad, 2)) * np.tile(scale, 2)
        return self._replace(boxes=boxes, points=(self.points - pad) * scale)

    def clipped(self, size):
        return self._replace(boxes=self.boxes.clip(0, np.tile(size, 2)))

    def whole(self):
        return self._replace(boxes=np.trunc(self.boxes))


def above(cut, boxes, scores, points=None):
    """Each row's best class, best first."""
    points = np.zeros((len(boxes), 0, 2)) if points is None else points
    found = Found(boxes.astype(float), scores.max(1), scores.argmax(1), points)
    order = np.argsort(-found.scores, kind="stable")
    return found.at(order[found.scores[order] > cut])


def groups(found, iou, *, by_class=False, plus=0, boxes=None):
    """Greedy NMS: each kept row, followed by those that it removes."""
    boxes, free = found.boxes if boxes is None else boxes, np.arange(len(found.scores))
    areas = (boxes[:, 2:] - boxes[:, :2] + plus).prod(1)
    while len(free):
        best, rest = free[0], free[1:]
        low, high = (
            np.maximum(boxes[best, :2], boxes[rest, :2]),
            np.minimum(boxes[best, 2:], boxes[rest, 2:]),
        )
        shared = (high - low + plus).clip(0).prod(1)
        goes = shared > iou * (areas[best] + areas[rest] - shared)
        goes &= (found.labels[rest] == found.labels[best]) | (not by_class)
        yield np.r_[best, rest[goes]]
        free = rest[~goes]


def nms(found, iou, **options):
    return found.at([group[0] for group in groups(found, iou, **options)])


def averaged(found, iou, weigh=lambda scores: scores, **options):
    boxes, points = found.boxes.copy(), found.points.copy()
    each = list(groups(found, iou, **options))
    for group in each:
        shares = weigh(found.scores[group]) / weigh(found.scores[group]).sum()
        boxes[group[0]] = shares @ found.boxes[group]
        points[group[0]] = np.tensordot(shares, found.points[group], 1)
    return found._replace(boxes=boxes, points=points).at([group[0] for group in each])


def size_of(pixels):
    return np.array(pixels.shape[1::-1])


def blob(pixels):
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def boxed(pixels, side, fill, *, centred, resize=cv2.resize, whole=math.floor, taller=0):
    """The canvas, the size of the picture on it, and the padding before that."""
    ratio = min(side / size_of(pixels))
    size = np.array([whole(own * ratio) for own in size_of(pixels)]) + np.array([0, taller])
    pad = (side - size) // 2 if centred else np.zeros(2, int)
    canvas = np.full((side, side, 3), fill, np.uint8)
    canvas[pad[1] : pad[1] + size[1], pad[0] : pad[0] + size[0]] = resize(pixels, size.tolist())
    return canvas, size, pad


def by_area(pixels, size):
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def grid(height, width, strides, repeats=(1, 1, 1, 1)):
    """[N,2] cells and [N,1] strides."""
    rows = [
        (x, y, stride)
        for stride, count in zip(strides, repeats, strict=False)
        for y in range(math.ceil(height / stride))
        for x in range(math.ceil(width / stride))
        for _ in range(count)
    ]
    return np.split(np.array(rows, float), [2], axis=1)


def priors(height, width, strides, sides):
    """[N,2] centres and [N,1] sides."""
    cells, stride = grid(height, width, strides, map(len, sides))
    each = [np.resize(own, (stride == s).sum()) for s, own in zip(strides, sides, strict=True)]
    return (cells + 0.5) * stride, np.concatenate(each)[:, None]


def corners(centres, sizes):
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def around(points, distances):
    return np.hstack([points - distances[:, :2], points + distances[:, 2:]])


def joined(outputs):
    return np.concatenate([output[0] for output in outputs])


def pairs(numbers):
    return numbers.reshape(len(numbers), numbers.shape[1] // 2, 2)


def sigmoid(x):
    return 1 / (1 + np.exp(-x.clip(-80, 80)))


def expected(logits):
    weights = np.exp(logits.reshape(len(logits), 4, -1).astype(float))
    return weights @ np.arange(weights.shape[2]) / weights.sum(2)


def ultraface(net, rgb, quirks):
    scores, boxes = net(blob((cv2.resize(rgb, (320, 240)) - 127.0) / 128))
    found = above(0.7, boxes[0], scores[0, :, 1:]).at(slice(200))
    found = nms(found, 0.3).moved(size_of(rgb))
    return found.whole() if quirks else found


def ultraface_raw(net, rgb, quirks):
    scores, offsets = (x[0] for x in net(blob((cv2.resize(rgb, (320, 240)) - 127.0) / 128)))
    centres, sides = priors(
        240, 320, (8, 16, 32, 64), ((10, 16, 24), (32, 48), (64, 96), (128, 192, 256))
    )
    centres, sides = (centres / (320, 240)).clip(0, 1), (sides / (320, 240)).clip(0, 1)
    boxes = corners(centres + 0.1 * offsets[:, :2] * sides, sides * np.exp(0.2 * offsets[:, 2:]))
    found = above(0.7, boxes, scores[:, 1:]).moved(size_of(rgb))
    if quirks:
        return averaged(found.clipped(size_of(rgb)), 0.3, np.exp, plus=1)
    return averaged(found, 0.3).clipped(size_of(rgb))


def yolox_person(net, rgb, quirks):
    rows = net(blob(boxed(rgb[..., ::-1], 192, 114, centred=False)[0]))[0][0]
    cells, stride = grid(192, 192, (8, 16, 32))
    boxes = corners((cells + rows[:, :2]) * stride, np.exp(rows[:, 2:4]) * stride)
    found = above(0.4, boxes, rows[:, 4:5] * rows[:, 5:]).moved([max(size_of(rgb)) / 192] * 2)
    misread = np.hstack([found.boxes[:, :2], found.boxes[:, :2] + found.boxes[:, 2:]])
    return nms(found, 0.5, boxes=misread if quirks else None)


def yolov8_doclaynet(net, rgb, quirks):
    def by_pillow(pixels, size):
        return Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)

    canvas, _, pad = boxed(rgb, 1024, 114, centred=True, resize=by_pillow)
    rows = net(blob(canvas) / 255)[0][0].T
    found = above(0.3, corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:])
    found = found.moved([max(size_of(rgb)) / 1024] * 2, pad)
    return nms(found.clipped(size_of(rgb)) if quirks else found, 0.45).clipped(size_of(rgb))


def yolov8n_int8(net, rgb, quirks):
    canvas, size, pad = boxed(rgb, 640, 114, centred=True, whole=round)
    rows = net(blob(canvas) / 255)[0][0].T
    found = nms(above(0.25, corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:]), 0.7, by_class=True)
    return found.at(slice(300)).moved(size_of(rgb) / size, pad).clipped(size_of(rgb))


def yolov5n(net, rgb, quirks):
    """Its first quirk is float16 itself, so without quirks it needs a network in float32."""
    pixels = blob(cv2.resize(rgb, (640, 640))) / 255
    rows = net(pixels.astype(np.float16) if quirks else pixels)[0][0].astype(np.float32)
    found = above(0.45, corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:5] * rows[:, 5:])
    return nms(found, 0.45).moved(size_of(rgb) / 640).clipped(size_of(rgb) - quirks)


def deimv2(net, rgb, quirks):
    labels, boxes, scores = net(blob(cv2.resize(rgb, (320, 320))) / 255, size_of(rgb)[None])
    return Found(boxes[0], scores[0], labels[0], np.zeros((300, 0, 2))).at(scores[0] > 0.6)


def blazeface_e2e(net, rgb, quirks):
    """Its NMS takes corners for centres and sizes. That gives no score, so this looks inside."""
    pixels = (cv2.resize(rgb, (128, 128))[None] / 127.5 - 1).astype(np.float32)
    cut, rows, iou = np.float32([0.75]), np.int64([100]), np.float32([0.3])
    selected, numbers, scores = net(pixels, cut, rows, iou, inner=("finalBoxes", "finalScores"))
    found = above(0.75, numbers[0][:, [1, 0, 3, 2]], scores[0], pairs(numbers[0, :, 4:]))
    if quirks:
        kept = np.isin(found.boxes[:, 0], selected.reshape(-1, 16)[:, 1])
        return found.at(kept).moved(size_of(rgb))
    return nms(found, 0.3).moved(size_of(rgb))


def blazeface(net, rgb, quirks):
    outputs = net(cv2.resize(rgb.astype(np.float32), (128, 128))[None] / 127.5 - 1)
    return _as_mediapipe(joined(outputs[2:]), joined(outputs[:2])).moved(size_of(rgb) / 128)


def _as_mediapipe(numbers, logits):
    cells, stride = grid(128, 128, (8, 16), (2, 6))
    middles = (cells + 0.5) * stride
    boxes, points = corners(middles + numbers[:, :2], numbers[:, 2:4]), pairs(numbers[:, 4:])
    return averaged(above(0.75, boxes, sigmoid(logits), middles[:, None] + points), 0.3)


def yunet(net, rgb, quirks):
    canvas, size, _ = boxed(rgb[..., ::-1], 640, 0, centred=False)
    outputs, (cells, stride) = net(blob(canvas)), grid(640, 640, (8, 16, 32))
    classes, objects, numbers, points = (joined(outputs[n : n + 3]) for n in (0, 3, 6, 9))
    boxes = corners((cells + numbers[:, :2]) * stride, np.exp(numbers[:, 2:]) * stride)
    found = above(0.5, boxes, classes * objects, (cells[:, None] + pairs(points)) * stride[:, None])
    scale = size_of(rgb) / size
    return nms(found, 0.45).moved(scale[[1, 1]] if quirks else scale)


def centerface(net, rgb, quirks):
    size = -(-size_of(rgb) // 32) * 32
    heat, *planes = (
        x[0].reshape(x.shape[1], -1).T for x in net(blob(cv2.resize(rgb, size.tolist())))
    )
    logs, shifts, points = (pairs(numbers)[..., ::-1] for numbers in planes)
    sizes, cells = 4 * np.exp(logs[:, 0]), grid(size[1], size[0], (4,))[0]
    first = (4 * (cells + 0.5 + shifts[:, 0]) - sizes / 2).clip(0, size)
    boxes = np.hstack([first, np.minimum(first + sizes, size)])
    found = above(0.2, boxes, heat, first[:, None] + points * sizes[:, None])
    return nms(found, 0.3).moved(size_of(rgb) / size)


def retinaface(net, rgb, quirks):
    canvas = np.zeros((640, 640, 3))
    canvas[: len(rgb), : rgb.shape[1]] = rgb[..., ::-1] - np.array([104, 117, 123])
    offsets, scores, points = (output[0] for output in net(blob(canvas)))
    centres, sides = priors(640, 640, (8, 16, 32), ((16, 32), (64, 128), (256, 512)))
    boxes = corners(centres + 0.1 * offsets[:, :2] * sides, sides * np.exp(0.2 * offsets[:, 2:]))
    found = above(
        0.02, boxes, scores[:, 1:], centres[:, None] + 0.1 * pairs(points) * sides[:, None]
    )
    found = nms(found.at(slice(5000)), 0.4, plus=int(quirks)).at(slice(750))
    return found.at(found.scores >= 0.6)


def scrfd(net, rgb, quirks):
    taller = int(quirks and len(rgb) < rgb.shape[1])
    canvas, size, pad = boxed(rgb, 640, 0, centred=True, resize=by_area, taller=taller)
    outputs, (cells, stride) = (
        net(blob((canvas - 127.5) / 128)),
        grid(640, 640, (8, 16, 32), (2, 2, 2)),
    )
    scores, distances, points = (joined(outputs[n : n + 3]) for n in (0, 3, 6))
    points = (cells[:, None] + pairs(points)) * stride[:, None]
    found = above(0.5, around(cells, distances) * stride, scores, points)
    return nms(found.moved(size_of(rgb) / size, pad), 0.5)


def nanodet(net, rgb, quirks):
    canvas, size, pad = boxed(rgb[..., ::-1], 320, 0, centred=True, resize=by_area)
    outputs = net(blob((canvas - np.array([103.53, 116.28, 123.675])) / (57.375, 57.12, 58.395)))
    cells, stride = grid(320, 320, (8, 16, 32))
    boxes = around(cells * stride + (stride - 1) / 2, expected(joined(outputs[3:])) * stride)
    found = nms(above(0.35, boxes.clip(0, 320), joined(outputs[:3])), 0.6)
    found = found.moved(size_of(rgb) / size, pad).clipped(size_of(rgb))
    return found.whole() if quirks else found


def pp_layout(net, rgb, quirks):
    pixels = cv2.resize(rgb[..., ::-1], (608, 800)) / 255
    outputs = net(blob((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)))
    (cells, stride), scores = grid(800, 608, (8, 16, 32, 64)), joined(outputs[:4])
    boxes = around(cells + 0.5, expected(joined(outputs[4:]))) * stride
    each = []
    for label in range(scores.shape[1]):
        own = nms(above(0.5, boxes, scores[:, [label]]).at(slice(200)), 0.5).at(slice(100))
        each.append(own._replace(labels=own.labels + label))
    found = Found(*map(np.concatenate, zip(*each, strict=True)))
    return found.moved(size_of(rgb) / (608, 800)).clipped(size_of(rgb))


def yolov8face(net, rgb, quirks):
    canvas, size, pad = boxed(rgb, 640, 0, centred=True, resize=by_area)
    rows = np.concatenate([planes[0].reshape(80, -1).T for planes in net(blob(canvas) / 255)])
    cells, stride = grid(640, 640, (8, 16, 32))
    boxes = around(cells + 0.5, expected(rows[:, :64])).clip(0) * stride
    points = (cells[:, None] + 2 * rows[:, 65:].reshape(-1, 5, 3)[..., :2]) * stride[:, None]
    found = above(0.45, boxes, sigmoid(rows[:, 64:65]), points)
    return nms(found.moved(size_of(rgb) / size, pad), 0.5)


def yolofastestv2(net, rgb, quirks):
    """Without the slip by which its script overwrites some of its own rows."""
    (rows,) = net(blob(cv2.resize(rgb[..., ::-1], (352, 352))) / 255)
    cells, stride = grid(352, 352, (16, 32), (3, 3))
    small, large = (
        [[12.64, 19.39], [37.88, 51.48], [55.71, 138.31]],
        [[126.91, 78.23], [131.57, 214.55], [279.92, 258.87]],
    )
    numbers, anchors = rows[:, :12].reshape(-1, 4), np.array(small * 484 + large * 121)
    boxes = corners(
        (cells + 2 * numbers[:, :2] - 0.5) * stride, (2 * numbers[:, 2:]) ** 2 * anchors
    )
    scores = rows[:, 12:15].reshape(-1, 1) * rows[:, 15:].repeat(3, axis=0)
    found = above(0.3, boxes, scores).moved(size_of(rgb) / 352)
    return nms(found.whole() if quirks else found, 0.4)


def fastestdet(net, rgb, quirks):
    rows = net(blob(by_area(rgb[..., ::-1], (352, 352))) / 255)[0][0].reshape(85, -1).T
    boxes = corners((grid(352, 352, (16,))[0] + np.tanh(rows[:, 1:3])) / 22, sigmoid(rows[:, 3:5]))
    found = above(0.65, boxes, rows[:, :1] ** 0.6 * rows[:, 5:] ** 0.4).moved(size_of(rgb))
    return nms(found.whole(), 0.45, plus=1) if quirks else nms(found, 0.45)


def yolo11_face(net, rgb, quirks):
    canvas, size, pad = boxed(rgb, 640, 114, centred=True, whole=round)
    rows = net(blob(canvas) / 255)[0][0].T
    found = nms(above(0.15, corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:]), 0.45)
    return found.at(slice(300)).moved(size_of(rgb) / size, pad).clipped(size_of(rgb))


def v5lite_hand(net, rgb, quirks):
    """It ranks by the objectness, where its script ranks by a class score that is always near 1."""
    canvas, size, pad = boxed(rgb, 320, 0, centred=True, resize=by_area)
    rows = net(blob(canvas) / 255)[0][0]
    anchors = [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326]
    strides = np.repeat([8, 16, 32], 3)
    cells, stride = (
        np.vstack(each) for each in zip(*(grid(320, 320, [s]) for s in strides), strict=True)
    )
    sides = np.reshape(anchors, (9, 2)).repeat((320 // strides) ** 2, axis=0)
    boxes = corners((cells + 2 * rows[:, :2] - 0.5) * stride, (2 * rows[:, 2:4]) ** 2 * sides)
    found = above(0.5, boxes, rows[:, 4:5] * (rows[:, 5:] > 0.5))
    return nms(found, 0.6).moved(size_of(rgb) / size, pad)


def _without_points(boxes, scores, labels):
    return Found(boxes.astype(float), scores, labels, np.zeros((len(boxes), 0, 2)))


def rtmdet_nano(net, rgb, quirks):
    """By the pipeline.json beside it."""
    canvas, size, _ = boxed(rgb[..., ::-1], 320, 114, centred=False, whole=round)
    rows, labels = net(
        blob((canvas - np.array([103.53, 116.28, 123.675])) / (57.375, 57.12, 58.395))
    )
    found = _without_points(rows[0, :, :4], rows[0, :, 4], labels[0])
    return found.at(found.scores > 0.3).moved(size_of(rgb) / size)


def hagrid_hand(net, rgb, quirks):
    boxes, _, scores = net(blob((cv2.resize(rgb, (320, 240)) - 127.0) / 128))
    found = _without_points(boxes, scores, np.zeros(len(boxes), int)).moved(size_of(rgb))
    return found.whole() if quirks else found


def blazepalm(net, rgb, quirks):
    numbers, logits = net(blob(cv2.resize(rgb.astype(np.float32), (128, 128))) / 127.5 - 1)
    return _as_mediapipe(numbers[0], logits[0]).moved(size_of(rgb) / 128)


def on_priors(numbers, centres, sides):
    """The boxes, and the points that follow them."""
    boxes = corners(centres + 0.1 * numbers[:, :2] * sides, sides * np.exp(0.2 * numbers[:, 2:4]))
    return boxes, centres[:, None] + 0.1 * pairs(numbers[:, 4:]) * sides[:, None]


def yunet_2021(net, rgb, quirks):
    numbers, chances, iou = net(blob(cv2.resize(rgb, (160, 120))))
    sides = {8: (10, 16, 24), 16: (32, 48), 32: (64, 96), 64: (128, 192, 256)}
    each = (priors(120 // s * s, 160 // s * s, [s], [own]) for s, own in sides.items())
    boxes, points = on_priors(numbers, *map(np.vstack, zip(*each, strict=True)))
    found = above(0.6, boxes, np.sqrt(chances[:, 1:] * iou.clip(0, 1)), points)
    return nms(found, 0.3).moved(size_of(rgb) / (160, 120))


def faceboxes(net, rgb, quirks):
    """For pictures of up to 720x1080, which it leaves at their size."""
    numbers, chances = (x[0] for x in net(blob(rgb[..., ::-1] - np.array([104, 117, 123]))))
    dense = [(x / n, y / n, 128 / n) for n in (4, 2) for y in range(n) for x in range(n)]
    levels = {32: [*dense, (0.5, 0.5, 128)], 64: [(0.5, 0.5, 256)], 128: [(0.5, 0.5, 512)]}
    cells, stride = grid(*rgb.shape[:2], levels, map(len, levels.values()))
    own = np.vstack([np.resize(each, ((stride == s).sum(), 3)) for s, each in levels.items()])
    boxes, _ = on_priors(numbers, (cells + own[:, :2]) * stride, own[:, 2:])
    return nms(above(0.5, boxes, chances[:, 1:]), 0.3, plus=int(quirks))


def retinaplate(net, rgb, quirks):
    canvas, size, pad = boxed(rgb[..., ::-1], 640, 0, centred=True, resize=by_area)
    offsets, chances, points = net(blob(canvas - np.array([104, 117, 123])))
    each = priors(640, 640, (8, 16, 32), ((24, 48), (96, 192), (384, 768)))
    boxes, points = on_priors(np.hstack([offsets, points]), *each)
    return nms(above(0.6, boxes, chances[:, 1:], points), 0.4).moved(size_of(rgb) / size, pad)


def osf_retinaface(net, rgb, quirks):
    pixels = cv2.resize(rgb[..., ::-1], (640, 640)) - np.array([104, 117, 123])
    offsets, chances, points = (output[0] for output in net(blob(pixels)))
    each = priors(640, 640, (8, 16, 32), ((16, 32), (64, 128), (256, 512)))
    boxes, points = on_priors(np.hstack([offsets, points]), *each)
    found = above(0.4, boxes, chances[:, 1:], points).moved(size_of(rgb) / 640)
    return nms(found, 0.4, plus=int(quirks))


def openseeface(net, rgb, quirks):
    pixels = (cv2.resize(rgb, (224, 224)) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    (heat, radius), (pooled, _) = (output[0].reshape(2, -1, 1) for output in net(blob(pixels)))
    boxes = corners(4 * grid(224, 224, (4,))[0], 2 * 112 * radius)
    return above(0.6, boxes, heat * (heat == pooled)).moved(size_of(rgb) / 224)


PUBLISHERS = {
    own.__name__: own
    for own in (
        *(ultraface, ultraface_raw, yolox_person, yolov8_doclaynet, yolov8n_int8, yolov5n, deimv2),
        *(blazeface_e2e, blazeface, yunet, centerface, retinaface, scrfd, nanodet, pp_layout),
        *(yolov8face, yolofastestv2, fastestdet, yolo11_face, v5lite_hand, rtmdet_nano),
        *(hagrid_hand, blazepalm, yunet_2021, faceboxes, retinaplate, osf_retinaface, openseeface),
    )
}
