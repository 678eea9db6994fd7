"""Verifies real detectors on both NPU simulators, and sets detc's int8 beside each vendor's own.

usage: npus.py FILES PHOTOS FRAMES TARGET[,TARGET] [NAME ...]

FILES holds yolox_nano.onnx, nanodet.onnx, ssdlite.pth, and yolov8n_384.onnx, which is an export at
384x640. FRAMES is what views.py has made of PHOTOS. Every other photo calibrates. DETC_RKNN_PYTHON
names the Python with Rockchip's toolkit.

Each row runs on the photos. If they are too few for a verdict, `verify` runs again on the frames.
A vendor's int8 gets the same network part and the same calibration, and has its default settings.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers import qnn

sys.path.insert(0, str(Path(__file__).parents[1]))

from detc.compiler.analysis.products import share_in_int8
from detc.compiler.driver.job import Job
from detc.compiler.reference import Rows
from detc.compiler.verification.data.coco import Annotations
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.data.loading import Loader
from detc.compiler.verification.evaluation.accuracy import Accuracy
from detc.compiler.verification.measures.matching import match_loosely
from detc.runtime.model.stored import from_proto
from detc.runtime.pictures.inputs import pack
from detc.runtime.results.boxes import Upright
from detc.runtime.results.detections import restore, unpack
from detc.runtime.runners import open_runner
from detc.runtime.runners.npu import qualcomm
from detc.runtime.runners.npu.chain import Chain
from detc.runtime.runners.options import Options
from detc.runtime.runners.ort import CpuRunner
from detc.runtime.runners.sessions import run_session
from support.cases import shipped

CHIPS = {"qnn": "SM8650", "rknn": "rk3588"}
RECTANGLE = ["preprocess.resize.fit=[384, 640]", "preprocess.pad.height=384"]
MODELS = {
    "yolox_nano": ("yolox", ["model.onnx={}/yolox_nano.onnx"]),
    "yolov8n": ("yolo11", ["model.onnx={}/yolov8n_384.onnx", *RECTANGLE]),
    "nanodet": ("nanodet", ["model.onnx={}/nanodet.onnx"]),
    "ssdlite": (
        "ssdlite320_mobilenet_v3_large",
        ["model.weights={}/ssdlite.pth", "postprocess.threshold=0.3"],
    ),
}
SIMULATE = Options(simulate=True)
ROCKCHIPS_OWN = """
import numpy as np
from rknn.api import RKNN
toolkit = RKNN()
toolkit.config(target_platform="rk3588")
toolkit.load_onnx("network.onnx"), toolkit.build(dataset="calibration.txt"), toolkit.init_runtime()
for number, canvas in enumerate(np.load("canvases.npy")):
    np.savez(f"results_{number}.npz", *toolkit.inference([canvas], data_format="nchw"))
"""


class Detector:
    def __init__(self, name, files, photos, scratch):
        self.labels, self.scratch = Annotations(photos / "instances.json"), scratch
        names = {each.id: each.name for each in self.labels.categories}
        # SSDLite's labels are COCO's ids, gaps and all.
        ids = range(91) if name == "ssdlite" else sorted(names)
        classes = [names.get(n, f"unused {n}" if n else "background") for n in ids]
        spec, settings = MODELS[name]
        settings = [each.format(files) for each in settings]
        settings += [f"model.classes={json.dumps(classes)}", "input.height=480", "input.width=640"]
        self.job = Job(shipped(spec), None, settings, lambda _: None)
        self.photos = sorted(photos.glob("*.jpg"))
        (scratch / "calibration").mkdir()
        for path in self.photos[::2]:
            shutil.copy(path, scratch / "calibration")
        self.in_fp32 = from_proto(self.job.variant("export.target=cuda").compile().proto)
        self.pictures = list(Loader(Dataset(self.photos), self.in_fp32.metadata))
        self.theirs = self.detections(open_runner(self.in_fp32))

    def feeds(self, pictures):
        return [pack([each.fitted], self.in_fp32.metadata.input) for each in pictures]

    def detections(self, runner):
        about, outputs = self.in_fp32.metadata, map(runner.run, self.feeds(self.pictures))
        fitted = (each.fitted for each in self.pictures)
        return [
            restore(unpack(own, 0, about, each.size), each)
            for own, each in zip(outputs, fitted, strict=True)
        ]

    def figures(self, found):
        """The detections of fp32 that are kept, at an IoU of 0.5, and the box AP."""
        accuracy, kept = Accuracy(self.labels, self.in_fp32.metadata, None), 0
        for picture, ours, theirs in zip(self.pictures, found, self.theirs, strict=True):
            sides = {"reference": theirs, "compiled": ours}
            accuracy.add(Path(picture.name), picture.fitted.original, sides)
            kept += len(match_loosely(rows_of(ours), rows_of(theirs), {}))
        box = accuracy.results(fitted=False)[0]["box"].compiled
        return [f"{kept} of {sum(map(len, self.theirs))}", f"{box:.1f}"]

    def detcs(self, target, precision, frames):
        settings = [f"export.target={target}", f"export.chip={CHIPS[target]}"]
        settings += [f"export.precision={precision}"]
        settings += [f"export.calibration={self.scratch / 'calibration'}"] * (precision == "int8")
        job = self.job.variant(*settings)
        model = from_proto((compiled := job.compile()).proto)
        runner, answers = open_runner(model, None, SIMULATE), {}

        def run(feeds):  # the emulator takes seconds, so no picture runs twice
            key = feeds["images"].tobytes()
            answers[key] = answers.get(key) or runner.run(feeds)
            return answers[key]

        remembering = mock.Mock(run=run)
        with mock.patch(f"{RUNNING}.open_runner", return_value=remembering):
            for more in range(0, len(frames) + 1, 32):
                report = job.verify(
                    compiled, Dataset([*self.photos, *frames[:more]]), None, options=SIMULATE
                )
                if report.verdict != "inconclusive":
                    break
        print(report, file=sys.stderr)
        share = share_in_int8(onnx.load_from_string(model.parts().network))
        verdict = f"{report.verdict}, on {report.pictures}"
        drift = f"{report.changes.drift:.1%}"
        return [*self.figures(self.detections(remembering)), f"{share:.0%}", drift, verdict]

    def vendors(self, target):
        parts = self.job.variant("export.target=portable").compile().proto
        parts = from_proto(parts).parts()
        before = CpuRunner(parts.before)
        canvases = [before.run(feeds)["canvas"] for feeds in self.feeds(self.pictures)]
        (path := self.scratch / "network.onnx").write_bytes(parts.network)
        network = (qualcomms_own if target == "qnn" else rockchips_own)(path, canvases)
        return self.figures(self.detections(Chain(parts, network, Options())))


RUNNING = "detc.compiler.verification.compiled.running"


def rows_of(found):
    return Rows(Upright(found.boxes), found.scores, found.labels)


def qualcomms_own(path, canvases):
    reader = mock.Mock(quantization.CalibrationDataReader)
    reader.get_next.side_effect = [*({"canvas": canvas} for canvas in canvases[::2]), None]
    quantization.quantize(path, path, qnn.get_qnn_qdq_config(path, reader))
    session = qualcomm._session(path.read_bytes(), CHIPS["qnn"])
    return lambda feeds: run_session(session, feeds)


def rockchips_own(path, canvases):
    folder, names = path.parent, [port.name for port in onnx.load(path).graph.output]
    np.save(folder / "canvases.npy", canvases)
    for number, canvas in enumerate(canvases[::2]):
        np.save(folder / f"canvas_{number}.npy", canvas)
    (folder / "calibration.txt").write_text("\n".join(map(str, folder.glob("canvas_*.npy"))))
    command = [os.environ["DETC_RKNN_PYTHON"], "-E", "-c", ROCKCHIPS_OWN]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    results = (np.load(folder / f"results_{number}.npz") for number in range(len(canvases)))
    return lambda feeds: dict(zip(names, next(results).values(), strict=True))


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    files, photos, frames = (Path(argument).resolve() for argument in sys.argv[1:4])
    frames = sorted(frames.glob("*.png"))
    show("model", "simulator", "precision", "kept", "AP", "int8 share", "drift", "verdict")
    for name in sys.argv[5:] or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            detector = Detector(name, files, photos, Path(scratch))
            show(name, "", "fp32", *detector.figures(detector.theirs))
            for target in sys.argv[4].split(","):
                show(name, target, "the vendor's int8", *detector.vendors(target))
                for precision in ("fp16", "int8"):
                    show(name, target, precision, *detector.detcs(target, precision, frames))
