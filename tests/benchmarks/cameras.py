"""One YOLOX-nano file for frames of any size: against OpenCV's pipeline, and a fixed size's time.

usage: cameras.py YOLOX.onnx PHOTOS
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from timing import interleave

sys.path.insert(0, str(Path(__file__).parents[1]))

from detc.compiler.driver.job import Job
from detc.runtime import Detector
from support import publishers as p
from support.cases import shipped
from support.published import Host, offsets

LARGEST, SIDE = (1080, 1920), 416
SIZES = [LARGEST, (720, 1280), (1080, 608), (481, 637), (416, 416), (61, 83)]
FIXED = ["input.height=1080", "input.width=1920"]
ANY_SIZE = ["input.max_height=1080", "input.max_width=1920"]


def by_opencv(net, rgb):
    rows = net(p.blob(p.boxed(rgb[..., ::-1], SIDE, 114, centred=False)[0]))[0][0]
    cells, stride = p.grid(SIDE, SIDE, (8, 16, 32))
    boxes = p.corners((cells + rows[:, :2]) * stride, np.exp(rows[:, 2:4]) * stride)
    found = p.above(0.3, boxes, rows[:, 4:5] * rows[:, 5:])
    return p.nms(found, 0.45, by_class=True).moved([max(rgb.shape) / SIDE] * 2)


def detector(file, target, sizes):
    settings = [f"model.onnx={file}", f"export.target={target}", *sizes]
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        Job(shipped("yolox"), None, settings).compile().save(path)
        return Detector(path, backend=target)


def frames(photos, size):
    paths = sorted(photos.glob("*.jpg"))
    return [np.array(Image.open(path).convert("RGB").resize(size[::-1])) for path in paths]


def compare(ours, net, pictures):
    found, theirs = ours(pictures), [by_opencv(net, picture) for picture in pictures]
    pixels = np.concatenate([offsets(*pair)[0] for pair in zip(found, theirs, strict=True)])
    total, extra = sum(len(own.scores) for own in theirs), sum(map(len, found)) - len(pixels)
    return f"{len(pixels)} of {total}, {extra} more, within {pixels.max():.2g} px"


def main(file, photos):
    for target in ("onnxruntime", "openvino"):
        fixed, free = detector(file, target, FIXED), detector(file, target, ANY_SIZE)
        for size in SIZES:
            print(target, size, compare(free, Host(file, widened=False), frames(photos, size)))
        largest = frames(photos, LARGEST)[:4]
        times = interleave({"fixed": partial(fixed, largest), "free": partial(free, largest)}, 11)
        print(f"{target}: {times['free'] / times['fixed']:.2f} times the fixed size's time")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
