"""Holds `verify`'s rule for fewer bits to what each model has really lost, on labelled frames.

usage: fewer_bits.py FILES PHOTOS FRAMES [NAME ...]

FILES holds each network as NAME.onnx. FRAMES is what views.py has made of PHOTOS. Each model is
compiled once with a low threshold, which gives both of its APs. Its detections above the spec's
threshold are then judged with no labels, by `verify`'s own code: on the photos, on 100 frames and
on all of them. `passes` counts random sets of 16 to 160 frames that the model would pass on.
"""

import json
import sys
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from detc.compiler.driver.job import Job
from detc.compiler.reference import NO_SLACK
from detc.compiler.verification.below_fp32 import judge_changes, judge_shares
from detc.compiler.verification.comparing.comparison import Comparison
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.data.coco import Annotations
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.data.loading import Loader
from detc.compiler.verification.evaluation.accuracy import Accuracy
from detc.compiler.verification.evaluation.low_scores import LOWEST_SCORE
from detc.compiler.verification.measures.changes import ChangeCounter
from detc.compiler.verification.measures.confidence import Gradebook
from detc.compiler.verification.sides import Sides
from detc.compiler.verification.verdict import Status
from detc.runtime.model.stored import from_proto
from detc.runtime.pictures.inputs import pack
from detc.runtime.results.detections import unpack
from support.cases import shipped

SPECS = {
    "yolov8n": "yolo11",
    "yolox_nano": "yolox",
    "yolov5n": "yolov5n",
    "nanodet": "nanodet",
    "deimv2": "deimv2",
    "fastestdet": "fastestdet",
    "yolofastestv2": "yolofastestv2",
}
FP16 = ["export.precision=fp16", "export.target=cuda"]
LOW = [f"postprocess.threshold={LOWEST_SCORE}", "postprocess.limit=100"]
MOST_AP, MOST_DETECTIONS, RANDOM_SETS = 2, 0.05, 100


def with_noisy_weights(proto, share):
    random = np.random.default_rng(0)
    names = {node.input[1] for node in proto.graph.node if node.op_type == "Conv"}
    for tensor in (tensor for tensor in proto.graph.initializer if tensor.name in names):
        weights = onnx.numpy_helper.to_array(tensor)
        noisy = weights * random.normal(1, share, weights.shape)
        tensor.CopyFrom(onnx.numpy_helper.from_array(noisy.astype(weights.dtype), tensor.name))
    return proto


def shifted(found):
    sides = np.tile(found.boxes[:, 2:] - found.boxes[:, :2], 2)
    return replace(found, boxes=found.boxes + 0.015 * sides)


def without_the_weakest(found, threshold):
    return found[(found.scores <= threshold) | (found.scores > threshold + 0.03)]


class Recorded:
    """All that judging needs of a reference's run, without its large tensors."""

    def __init__(self, trace):
        self._candidates = trace.head.candidates(NO_SLACK)

    def candidates(self, slack):
        return self._candidates


class Network:
    def __init__(self, name, files, photos, frames, scratch):
        self._labels = Annotations(frames / "instances.json")
        names = [each.name for each in sorted(self._labels.categories, key=lambda each: each.id)]
        settings = [f"model.onnx={files / name}.onnx", f"model.classes={json.dumps(names)}"]
        settings += ["input.height=480", "input.width=640", "export.target=onnxruntime"]
        self._job = Job(shipped(SPECS[name]), None, settings, lambda _: None)
        self.threshold = self._job.spec.settings.postprocess.threshold.score
        self.photos, self._scratch = len(listed := sorted(photos.glob("*.jpg"))), scratch
        for folder, gain in (("photos", 1), ("dark", 0.2)):
            (scratch / folder).mkdir(exist_ok=True)
            for path in listed[::2]:
                darker = Image.open(path).point(lambda value, gain=gain: int(value * gain))
                darker.save(scratch / folder / f"{path.stem}.png")
        self._low = self._job.variant(*LOW)
        self._model = from_proto(self._low.compile().proto).metadata
        self.pictures = list(Loader(Dataset([*listed, *sorted(frames.glob("*.png"))]), self._model))
        self._traces = list(map(self._traced, self.pictures))
        self.in_fp32 = self.average_precisions(self.run([]))

    def _traced(self, picture):
        trace = self._job.translation.reference.run(picture.fitted.pixels)
        return replace(trace, canvas=None, head=Recorded(trace), inner_tops=None)

    def int8(self, calibration="photos"):
        return ["export.precision=int8", f"export.calibration={self._scratch / calibration}"]

    def run(self, settings, change=lambda proto: proto):
        model = ModelUnderTest(
            from_proto(change(self._low.variant(*settings).compile().proto)), None
        )
        about = model.metadata
        outputs = (model.run(pack([each.fitted], about.input)) for each in self.pictures)
        return [unpack(each, 0, about, (about.input.height, about.input.width)) for each in outputs]

    def average_precisions(self, found):
        """COCO's, and that at the threshold."""
        accuracy = Accuracy(self._labels, self._model, None)
        for picture, every in list(zip(self.pictures, found, strict=True))[self.photos :]:
            sides = {"reference": every, "compiled": every[every.scores > self.threshold]}
            accuracy.add(Path(picture.name), picture.fitted.original, sides)
        box = accuracy.results(fitted=False)[0]["box"]
        return np.array([box.reference, box.compiled])

    def judge(self, precision, found):
        """Gives a function from the pictures' numbers to a verdict and the totals."""
        wanted = self._job.translation
        about = self._model.model_copy(update={"precision": precision})
        model = SimpleNamespace(metadata=about, backend="", is_an_engine=False, options=None)
        sides = Sides(wanted, model)
        each = []
        for trace, every in zip(self._traces, found, strict=True):
            ours, tolerances = every[every.scores > self.threshold], sides.allowed.distances
            comparison = Comparison(wanted.program, wanted.reference, trace, ours, tolerances, dict)
            each.append(comparison.approximately(sides.allowed))
        return partial(verdict_on, each, sides.allowed, about.class_names)


def verdict_on(each, allowed, names, numbers):
    grades, changes, mismatches = Gradebook(), ChangeCounter(), 0
    for findings, changed in (each[number] for number in numbers):
        grades.add(findings.grades)
        changes.add(changed)
        mismatches += len(findings.problems)
    shares = judge_shares(grades, mismatches, changes.detections, allowed, names)
    statuses = {shares.status, judge_changes(changes, allowed).status}
    verdict = (
        "fails"
        if Status.FAILED in statuses
        else "too few"
        if Status.DOUBTFUL in statuses
        else "passes"
    )
    return verdict, changes


def models_of(network):
    """Each with its precision and its detections."""
    yield "fp16", "fp16", (fp16 := network.run(FP16))
    yield "int8", "int8", (int8 := network.run(network.int8()))
    yield "int8, early layers", "int8", network.run([*network.int8(), "export.early_layers=int8"])
    yield "int8, dark calibration", "int8", network.run(network.int8("dark"))
    yield "int8, weakest lost", "int8", [without_the_weakest(f, network.threshold) for f in int8]
    yield "int8, boxes shifted", "int8", list(map(shifted, int8))
    yield "fp16, weakest lost", "fp16", [without_the_weakest(f, network.threshold) for f in fp16]
    yield "fp16, noisy weights", "fp16", network.run(FP16, partial(with_noisy_weights, share=0.02))


def row(network, precision, found):
    judged, random = network.judge(precision, found), np.random.default_rng(0)
    frames = range(network.photos, len(network.pictures))
    verdicts = [judged(numbers)[0] for numbers in (range(network.photos), frames[:100], frames)]
    sets = (random.permutation(frames)[: random.integers(16, 161)] for _ in range(RANDOM_SETS))
    passes = sum(judged(numbers)[0] == "passes" for numbers in sets)
    changes, lost = judged(frames)[1], network.in_fp32 - network.average_precisions(found)
    net = changes.net_loss().value
    is_bad = lost.max() > MOST_AP or net > MOST_DETECTIONS
    figures = [
        f"{-lost[0]:+.1f}",
        f"{-lost[1]:+.1f}",
        f"{-net:+.1%}",
        f"{changes.drift().value:.1%}",
    ]
    return [*figures, "yes" if is_bad else "", *verdicts, str(passes)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    files, photos, frames = (Path(argument).resolve() for argument in sys.argv[1:4])
    print(
        "| network | model | COCO's AP | AP at the threshold | detections | drift | too bad ",
        end="",
    )
    print("| photos | 100 frames | all frames | passes |", "|---" * 11 + "|", sep="\n")
    for name in sys.argv[4:] or SPECS:
        with tempfile.TemporaryDirectory() as scratch:
            network = Network(name, files, photos, frames, Path(scratch))
            print(f"| {name} | fp32 | {network.in_fp32[0]:.1f} | {network.in_fp32[1]:.1f} |")
            for label, precision, found in models_of(network):
                print("| |", " | ".join([label, *row(network, precision, found)]), "|", flush=True)
