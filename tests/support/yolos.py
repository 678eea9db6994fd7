"""Small YOLOs, built and exported by Ultralytics, whose predictor is then their peer."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
import ultralytics
from ultralytics.nn.tasks import DetectionModel, yaml_model_load
from ultralytics.utils import YAML

from support.cases import Case
from support.commands import detc
from support.pictures import picture
from support.spreading import spread

_FOLDER = tempfile.TemporaryDirectory()
SIZE, FRAME = 96, (75, 130)
_LAST_LAYERS = {
    r"cv3\.\d\.2$": (-3, 1.5),
    r"cv2\.\d\.2$": (1.5, 0.5),
    r"cv4\.\d\.2$|cv4_kpts": (0, 1),
    "": (0, 0.2),  # nearly linear, or so many layers would magnify any rounding
}
KINDS = {
    "v5": ("yolov5n", {}),
    "v8": ("yolov8n", {"opset": 12}),
    "11": ("yolo11n", {}),
    "26": ("yolo26n", {"opset": 20}),
    "26 end to end": ("yolo26n", {"nms": False}),
    "segment": ("yolov8n-seg", {}),
    "pose": ("yolov8n-pose", {}),
    "with nms": ("yolov8n", {"nms": True}),
    "segment with nms": ("yolov8n-seg", {"nms": True}),
    "obb": ("yolo11n-obb", {}),
    "obb with nms": ("yolo11n-obb", {"nms": True}),
    "26 obb": ("yolo26n-obb", {}),
    "26 obb end to end": ("yolo26n-obb", {"nms": False}),
    "free axes": ("yolov8n", {"dynamic": True}),
}
_OWN_NMS = {"nms": True, "agnostic_nms": True, "conf": 0.5, "iou": 0.3, "max_det": 20}
_FOR_ONE_TEST = {"4 bands": ("yolov8n", {}), "with its own nms": ("yolo11n", _OWN_NMS)}


@cache
def exported(kind):
    options = (KINDS | _FOR_ONE_TEST)[kind][1] | {"simplify": False, "verbose": False}
    return Path(built(kind).export(format="onnx", imgsz=SIZE, **options))


def built(kind):
    name, _ = (KINDS | _FOR_ONE_TEST)[kind]
    channels = 4 if kind == "4 bands" else 3
    layout = yaml_model_load(f"{name}.yaml")
    layout |= {"nc": 5, "channels": channels, "scales": {"n": [0.33, 0.125, 1024]}}
    (folder := Path(_FOLDER.name, kind)).mkdir(exist_ok=True)
    YAML.save(file := folder / f"{name}.yaml", layout)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yolo = ultralytics.YOLO(file)
        if channels != 3:  # only training would read that key
            own = DetectionModel(layout, ch=channels, verbose=False)
            own.args, own.task, yolo.model = yolo.model.args, yolo.task, own
        pictures = [picture(seed, SIZE, SIZE, channels) for seed in (98, 99)]
        pixels = torch.tensor(np.stack(pictures)) / 255
        spread(yolo.model, lambda: _run_every_head(yolo.model, pixels), _LAST_LAYERS)
    yolo.model.pt_path = str(file.with_suffix(".pt"))
    return yolo


def _run_every_head(model, pixels):
    model.model[-1].training = True  # only then does it run both of YOLO26's
    model(pixels.permute(0, 3, 1, 2))
    model.model[-1].training = False


@cache
def yolo(kind, *settings):
    """With the spec that `init` writes."""
    spec = exported(kind).with_suffix(".det")
    if not spec.exists():
        detc("init", exported(kind), "-o", spec, "--height", FRAME[0], "--width", FRAME[1])
    if kind == "free axes":
        settings = (f"preprocess.resize.fit=[{SIZE},{SIZE}]", *settings)
    return Case(None, *settings, text=f'extend "{spec}"')


def predicted(kind, pixels):
    task = next((task for task in ("segment", "pose", "obb") if task in kind), "detect")
    peer = ultralytics.YOLO(exported(kind), task=task)
    bgr = np.ascontiguousarray(pixels[..., ::-1])
    (result,) = peer.predict(bgr, imgsz=SIZE, retina_masks=True, verbose=False)
    return result
