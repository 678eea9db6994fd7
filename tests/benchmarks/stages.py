"""Published second networks as stages, against their publishers' code, and against the host.

usage: stages.py FILES PHOTOS [match | speed | text | batches] [NAME ...]

FILES holds each detector and each second network as NAME.onnx. timm's ResNet-18 is downloaded.
"""

import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from PIL import Image, ImageDraw, ImageFont

sys.path.insert(0, str(Path(__file__).parents[1]))

from published import WIDE, frames
from timing import interleave

from detc.compiler import testing
from detc.runtime.runners.ort import CpuRunner
from support import second_networks
from support.cases import Case, shipped
from support.published import case_for
from support.stages import export

SCRATCH = Path((_FOLDER := tempfile.TemporaryDirectory()).name)
# Each detector with a threshold, and its stages.
PRODUCTS = {
    "faces": ("yunet", 0.5, ["sface"]),
    "people": ("yolox", 0.3, ["osnet", "simplepose"]),
    "hands": ("blazepalm", 0.5, ["hand_landmark"]),
    "meshes": ("yunet", 0.5, ["facemesh"]),
    "things": ("yolox", 0.3, ["resnet18"]),
}
LINES = ["AB 1234", "Gate 7 closes at 21:45", "detc reads THIS", "XK-903-LM", "Total: 88.00"]
FIXED_BATCH = {
    "sface": 112, "mobilefacenet": 112, "facemesh": 192, "hand_landmark": 224,
    "simplepose": (256, 192), "pfld106": 112, "fsanet": 64, "antispoof": 128,
}  # fmt: skip


@cache
def network_of(name):
    if name == "resnet18":
        import timm

        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        export(model, file := SCRATCH / "resnet18.onnx", (224, 224))
        return file
    return FILES / f"{name}.onnx"


def with_stages(detector, threshold, names, frame, *settings, more=""):
    for name in names:
        model = "" if name == "resnet18" else f'model {{ onnx = "{network_of(name)}" }}'
        (SCRATCH / f"{name}.det").write_text(f'extend "{shipped(name)}" {model} {more}')
    each = (f"postprocess.each.{name}={SCRATCH / name}.det" for name in names)
    own = f"postprocess.threshold={threshold}", *each, *settings
    return case_for(detector, FILES / f"{detector}.onnx", frame, *own)


def differences(name, pictures, detections):
    """For each field: every detection's largest, or for a vector its length's."""
    function, host, found = getattr(second_networks, name), runner_for(name), {}
    for rgb, every in zip(pictures, detections, strict=True):
        if len(ran := every[every.stages[name].ran]):
            for field, theirs in second_networks.on_each(function, host)(rgb, ran).items():
                ours = getattr(ran.stages[name], field).reshape(*theirs.shape[:2], -1)
                theirs = theirs.reshape(*theirs.shape[:2], -1)
                apart = abs(ours[..., : theirs.shape[-1]] - theirs).reshape(len(ran), -1)
                each = np.linalg.norm(apart, axis=1) if field == "vector" else apart.max(1)
                found.setdefault(field, []).extend(each)
    return found


def against_align_crop(pictures, detections):
    """OpenCV's own crop, through the same network."""
    host, apart = runner_for("sface"), []
    recognizer = cv2.FaceRecognizerSF.create(str(FILES / "mobilefacenet.onnx"), "")
    for rgb, found in zip(pictures, detections, strict=True):
        for row in np.flatnonzero(found.stages["sface"].ran):
            face = np.float32([0, 0, 0, 0, *found.keypoints[row, :, :2].ravel(), 1])[None]
            (vector,) = host(second_networks.blob(recognizer.alignCrop(rgb, face)))
            apart.append(
                np.linalg.norm(second_networks.unit(vector) - found.stages["sface"].vector[row])
            )
    return apart


def match(product):
    pictures, detections, verdicts = [], [], []
    for frame, photos in frames(PHOTOS).items():
        case = with_stages(*PRODUCTS[product], frame, "export.target=onnxruntime")
        pictures, detections = pictures + photos, detections + case.detector(photos)
        verdicts.append((report := case.verify(photos)).verdict)
        print(report, file=sys.stderr)
    static = with_stages(*PRODUCTS[product], WIDE, "postprocess.nms.rounds=8")
    verdicts.append((report := static.verify(frames(PHOTOS)[WIDE])).verdict)
    print(report, file=sys.stderr)
    testing.assert_builds(static.compiled, "tensorrt_rtx")
    for name in PRODUCTS[product][2]:
        found = differences(name, pictures, detections)
        if name == "sface":
            found["vector, with `alignCrop`"] = against_align_crop(pictures, detections)
        largest = ", ".join(f"{field} {max(each):.2g}" for field, each in found.items())
        crops = len(next(iter(found.values())))
        print(f"| {PRODUCTS[product][0]} | {name} | {crops} | {largest} | {', '.join(verdicts)} |")


def speed(product):
    """The detector's `limit` gives the count of objects, on a frame that has plenty."""
    detector, _, names = PRODUCTS[product]
    photos = frames(PHOTOS)[WIDE]
    rgb = np.array(
        Image.fromarray(np.vstack([np.hstack(photos[n : n + 2]) for n in (6, 8)])).resize(
            (1280, 720)
        )
    )
    hosts = [(getattr(second_networks, name), runner_for(name)) for name in names]
    ratios = []
    for count in (0, 2, 16):
        settings = "export.target=onnxruntime", f"postprocess.limit={count or 16}"
        settings += ("postprocess.only=[0]",) * (detector == "yolox")
        threshold = {"yolox": 0.02, "yunet": 0.05, "blazepalm": 0.02}[detector] if count else 0.999
        whole, alone = (
            with_stages(
                detector, threshold, each, (720, 1280), *settings, more="region { limit(16) }"
            ).detector
            for each in (names, [])
        )

        def on_the_host(alone=alone):
            (found,) = alone([rgb])
            return [second_networks.on_each(*host)(rgb, found) for host in hosts if len(found)]

        assert whole([rgb])[0].stages[names[0]].ran.sum() == count
        contenders = {"one file": partial(whole, [rgb]), "the host": on_the_host}
        ours, theirs = interleave(contenders, rounds=7).values()
        ratios.append(f"{theirs / ours:.2f}x ({1000 * ours:.0f} ms)")
    print(f"| {detector} | {' and '.join(names)} | {' | '.join(ratios)} |")


def runner_for(name):
    """With the settings of detc's own sessions, whose idle threads would not hold a core."""
    proto = onnx.load(network_of(name))
    weights = {tensor.name for tensor in proto.graph.initializer}
    first = next(value for value in proto.graph.input if value.name not in weights)
    del proto.graph.input[:]
    proto.graph.input.append(first)  # SFace lists former weights as inputs too
    proto.ir_version = max(proto.ir_version, 10)
    runner = CpuRunner(proto.SerializeToString())
    return lambda pixels: list(runner.run({first.name: pixels}).values())


class Lines(torch.nn.Module):
    def __init__(self, boxes):
        super().__init__()
        self.rows = torch.tensor([[*box, 0.9 - 0.1 * n] for n, box in enumerate(boxes)])

    def forward(self, x):
        return self.rows[None] + 0 * x.mean()


def text():
    """The boxes are those of the drawn lines, since detc takes no detector of text."""
    page = Image.new("RGB", (480, 320), "white")
    pen, font, boxes = ImageDraw.Draw(page), ImageFont.load_default(32), []
    for number, line in enumerate(LINES):
        pen.text(at := (20, 15 + 60 * number), line, "black", font)
        boxes.append(np.add(pen.textbbox(at, line, font), [-6, -8, 6, 8]).tolist())
    about = {entry.key: entry.value for entry in onnx.load(FILES / "ppocr.onnx").metadata_props}
    (SCRATCH / "alphabet.txt").write_text(about["character"].rstrip("\n") + "\n \n")
    (SCRATCH / "reader.det").write_text(
        f'extend "{shipped("ppocr")}" model {{ onnx = "{FILES}/ppocr.onnx" }} '
        'read { text(alphabet = "alphabet.txt") }'
    )
    case = _with_lines(boxes, (320, 480), "reader")
    read = case.detector([page])[0].stages["stage"].text
    print(f"{sum(map(str.__eq__, read, LINES))} of {len(LINES)} lines: {read}")
    print(case.verify([page]))
    testing.assert_builds(case.compiled, "tensorrt_rtx")


def _with_lines(boxes, frame, stage):
    export(Lines(boxes), SCRATCH / "lines.onnx", frame)
    return Case(
        None,
        text=f"""model {{ onnx = "{SCRATCH}/lines.onnx" classes = 1 }}
        head {{ boxes() scores() layout = rows }}
        input {{ height = {frame[0]} width = {frame[1]} }}
        postprocess {{ threshold(0.1) nms(off) limit(8) each(stage = "{SCRATCH}/{stage}.det") }}""",
    )


def batches():
    """Whether each network of one crop takes several, and then matches its single runs."""
    photo = frames(PHOTOS)[WIDE][0]
    for name, size in FIXED_BATCH.items():
        height, width = np.broadcast_to(size, 2)
        (SCRATCH / "any.det").write_text(
            f"""model {{ onnx = "{network_of(name)}" }} region {{ limit(3) box(snap = round) }}
            preprocess {{ resize(height = {height}, width = {width}) }}
            read {{ vector({int(name == "pfld106")}) }}"""
        )
        case = _with_lines(
            [[10.0, 20, 200, 300], [300, 50, 600, 400], [200, 100, 260, 180]], WIDE, "any"
        )
        form = "one copy for each crop" if case.program.stages[0].takes_one_crop else "one batch"
        report = case.verify([photo])
        print(
            f"| {name} | {form} | {report.stages['stage'].worst['vector']:.2g} | {report.verdict} |"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FILES, PHOTOS = (Path(folder).resolve() for folder in sys.argv[1:3])
    task, *products = sys.argv[3:]
    if task in ("text", "batches"):
        globals()[task]()
    else:
        for product in products or PRODUCTS:
            globals()[task](product)
            sys.stdout.flush()
