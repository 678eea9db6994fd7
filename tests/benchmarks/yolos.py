"""Times compiled YOLOs against what their users would run instead, on 720p frames.

usage: yolos.py FOLDER YOLOX.onnx PHOTOS [TUNED.det ...]

FOLDER is from train_yolo.py. YOLO11n's peer is Ultralytics' predictor. YOLOX-nano's is OpenCV's
letterbox and the bare network, with no decoding and no NMS. OpenVINO's default is bf16 on a CPU
that has it, so its peers are timed both ways. The int8 peer needs `pip install nncf`.
"""

import sys
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import onnxruntime
import openvino
import ultralytics
from PIL import Image
from timing import interleave

from detc.compiler.driver.job import Job
from detc.runtime import Detector

TARGETS, ROUNDS = ("onnxruntime", "openvino"), 9
SPECS = Path(__file__).parents[2] / "specs" / "families"


def frames_in(folder):
    paths = sorted(folder.glob("*.jpg"))[:4]
    return [np.array(Image.open(path).convert("RGB").resize((1280, 720))) for path in paths]


def ours(spec, frames, *settings):
    job = Job(spec, None, settings)
    with tempfile.TemporaryDirectory() as folder:
        job.compile().save(path := Path(folder, "model.onnx"))
        detector = Detector(path, backend=job.spec.settings.export.target)
    return lambda: [detector([frame]) for frame in frames]


def in_fp32():
    """While this is open, OpenVINO compiles everything in fp32."""
    core = openvino.Core()
    core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return mock.patch("openvino.Core", return_value=core)


def openvino_export(folder, **options):
    (data := folder / "data.yaml").write_text(f"path: {folder}\ntrain: images\nval: images\nnc: 80")
    return ultralytics.YOLO(folder / "yolo11n.pt").export(format="openvino", data=data, **options)


def predictor(path, frames):
    model, bgr = ultralytics.YOLO(path, task="detect"), [f[..., ::-1].copy() for f in frames]
    model.predict(bgr[0], verbose=False)  # loads the network
    return lambda: [model.predict(frame, verbose=False) for frame in bgr]


def bare(file, frames, target):
    if target == "openvino":
        request = openvino.Core().compile_model(file, "CPU").create_infer_request()
        run = request.infer
    else:
        session = onnxruntime.InferenceSession(file)

        def run(blob):
            return session.run(None, {"images": blob})

    def blob(frame):
        boxed = cv2.copyMakeBorder(cv2.resize(frame, (416, 234)), 0, 182, 0, 0, 0, value=[114] * 3)
        return np.ascontiguousarray(boxed.transpose(2, 0, 1)[None], np.float32)

    return lambda: [run(blob(frame)) for frame in frames]


def report(title, contenders, frames):
    medians = interleave(contenders, ROUNDS)
    print(title)
    for name, seconds in medians.items():
        ratio = next(iter(medians.values())) / seconds
        print(f"  {name:34}{1000 * seconds / len(frames):7.1f} ms{ratio:6.2f}x", flush=True)


def time_yolo11n(folder, tuned):
    frames, network = frames_in(folder / "images"), f"model.onnx={folder / 'yolo11n.onnx'}"
    exports = {"onnxruntime": folder / "yolo11n.onnx", "openvino": openvino_export(folder)}
    for target in TARGETS:
        with in_fp32():
            contenders = {"Ultralytics": predictor(exports[target], frames)}
        contenders["detc"] = ours(SPECS / "yolo11.det", frames, network, f"export.target={target}")
        if target == "openvino":
            contenders["Ultralytics, by default"] = predictor(exports[target], frames)
            if find_spec("nncf"):
                quantised = openvino_export(folder, int8=True)
                contenders["Ultralytics, int8"] = predictor(quantised, frames)
            contenders |= {f"detc, {spec.name}": ours(spec, frames) for spec in tuned}
        report(f"YOLO11n on {target}", contenders, frames)


def time_yolox(file, photos):
    frames = frames_in(photos)
    for target in TARGETS:
        spec = SPECS / "yolox.det", frames, f"model.onnx={file}", f"export.target={target}"
        with in_fp32():
            contenders = {"letterbox and network": bare(file, frames, target)}
        contenders["detc"] = ours(*spec)
        if target == "openvino":
            contenders["letterbox and network, by default"] = bare(file, frames, target)
            contenders["detc, bf16"] = ours(*spec, "export.precision=bf16")
        report(f"YOLOX-nano on {target}", contenders, frames)


def main(folder, yolox, photos, *tuned):
    time_yolo11n(folder, tuned)
    time_yolox(yolox, photos)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
