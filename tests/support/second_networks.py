"""What the publishers of second networks do around them, in NumPy and OpenCV.

Each gives a stage's results, from a network, an RGB frame, and one detection's box and keypoints.
"""

import cv2
import numpy as np

from support.publishers import blob, sigmoid

_MEAN, _STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_ARCFACE = np.array(
    [
        38.2946 + 51.6963j,
        73.5318 + 51.5014j,
        56.0252 + 71.7366j,
        41.5493 + 92.3655j,
        70.7299 + 92.2041j,
    ]
)


def for_imagenet(pixels):
    return blob((pixels.astype(np.float32) / 255 - _MEAN) / _STD)


def sliced(rgb, corners, size):
    left, top, right, bottom = corners.clip(0, rgb.shape[1::-1] * 2).astype(int)
    part = rgb[top:bottom, left:right]
    return cv2.resize(part, size) if part.size else np.zeros((*size[::-1], 3), np.uint8)


def unit(vector):
    return vector.ravel() / np.linalg.norm(vector)


def aligned(rgb, points):
    points = points[:, 0].astype(float) + 1j * points[:, 1]
    own, goal = points - points.mean(), _ARCFACE - _ARCFACE.mean()
    z = (own.conj() * goal).sum() / (abs(own) ** 2).sum()
    shift = _ARCFACE.mean() - z * points.mean()
    matrix = np.array([[z.real, -z.imag, shift.real], [z.imag, z.real, shift.imag]])
    return cv2.warpAffine(rgb, matrix, (112, 112))


def sface(net, rgb, box, points):
    return {"vector": unit(net(blob(aligned(rgb, points)))[0])}


def osnet(net, rgb, box, points):
    return {"vector": unit(net(for_imagenet(sliced(rgb, box.round(), (128, 256))))[0])}


def resnet18(net, rgb, box, points):
    logits = net(for_imagenet(sliced(rgb, box.round(), (224, 224))))[0][0].astype(float)
    return {"labels": logits.argmax(), "scores": 1 / np.exp(logits - logits.max()).sum()}


def simplepose(net, rgb, box, points):
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) * np.float32([0.7, 0.6])
    corners = np.trunc(np.r_[centre - half, centre + half].clip(0, rgb.shape[1::-1] * 2))
    heat = net(for_imagenet(sliced(rgb, corners, (192, 256))))[0].reshape(17, -1)
    cells = np.transpose(np.divmod(heat.argmax(1), 48))[:, ::-1]
    joints = corners[:2] + cells * (corners[2:] - corners[:2]) / (48, 64)
    return {"keypoints": joints, "keypoint_scores": heat.max(1)}


def as_mediapipe(net, rgb, box, line, *, target, scale, shift, side):
    """The network's outputs, and its points in the frame."""
    box, (right, down) = box.astype(float), line.astype(float)
    turn = np.radians(target) - np.arctan2(-down, right)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    sides, length = box[2:] - box[:2], (box[2:] - box[:2]).max() * scale
    centre = (box[:2] + box[2:]) / 2 + rotation @ (sides * (0, shift))
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    corners = centre + (square - 0.5) * length @ rotation.T
    matrix = cv2.getPerspectiveTransform(np.float32(corners), np.float32(square * side))
    crop = cv2.warpPerspective(rgb, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
    numbers, *others = net(blob(crop) / 255)
    numbers = numbers.reshape(-1, 3) / side
    points = centre + (numbers[:, :2] - 0.5) * length @ rotation.T
    return others, np.c_[points, numbers[:, 2] * length]


def hand_landmark(net, rgb, box, points):
    """Without its last step, which divides each depth by 0.4."""
    line = points[2, :2] - points[0, :2]
    others, found = as_mediapipe(net, rgb, box, line, target=90, scale=2.6, shift=-0.5, side=224)
    return {"keypoints": found, "values": np.ravel(others[:2])}


def facemesh(net, rgb, box, points):
    line = points[1, :2] - points[0, :2]
    others, found = as_mediapipe(net, rgb, box, line, target=0, scale=1.5, shift=0, side=192)
    return {"keypoints": found, "values": sigmoid(others[0].ravel())}


def on_each(function, net):
    """As a stage's `reference`."""

    def predict(rgb, found):
        points = [None] * len(found) if found.keypoints is None else found.keypoints
        rows = [function(net, rgb, *both) for both in zip(found.boxes, points, strict=True)]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    return predict
