"""Times a compiled YOLOv8n against what its users would run instead, on real photos.

usage: yolos.py YOLOV8N.pt PHOTOS [pictures] [frames] [video]

`pictures` is from 720p pixels to detections, against Ultralytics' predictor on its own 384x640
export. `frames` is a model for 1080p YUV, against `cv2.cvtColor` and the RGB model. `video` is
`detc run` on 1080p H.264, against `predict(stream=True)`. The int8 peer needs `pip install nncf`.
"""

import contextlib
import io
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import openvino
import ultralytics
from timing import interleave

sys.path.insert(0, str(Path(__file__).parents[1]))

from detc.compiler import compile
from detc.compiler.cli import app
from detc.runtime import Detector
from support.cases import shipped
from support.videos import write_video

TARGETS, CANVAS, ROUNDS = ("onnxruntime", "openvino"), (384, 640), 9
FULL_HD = ("input.height=1080", "input.width=1920")
SHORT, LONG = 16, 160
"""The two clips' frames. The difference of their times leaves the start-up out."""


def photos(height, width):
    """In OpenCV's order of colours."""
    paths = sorted(Path("images").glob("*.jpg"))
    return [cv2.resize(cv2.imread(str(path)), (width, height)) for path in paths]


@cache
def exported(target, **options):
    Path("data.yaml").write_text(f"path: {Path.cwd()}\ntrain: images\nval: images\nnc: 80")
    kind = "onnx" if target == "onnxruntime" else target
    return ultralytics.YOLO("yolo.pt").export(format=kind, imgsz=CANVAS, **options)


@cache
def compiled(target, *settings):
    network = [f"model.onnx={Path(exported('onnxruntime')).resolve()}", f"export.target={target}"]
    canvas = [f"preprocess.resize.fit={list(CANVAS)}", f"preprocess.pad.height={CANVAS[0]}"]
    path = f"model_{compiled.cache_info().currsize}.onnx"
    compile(shipped("yolo11"), overrides=[*network, *canvas, *settings]).save(path)
    return path


def predictor(target, *, in_fp32=True, **options):
    """OpenVINO's own default is bf16, on a CPU that has it."""
    model, core = ultralytics.YOLO(exported(target, **options), task="detect"), openvino.Core()
    if in_fp32:
        core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    predict = partial(model.predict, imgsz=CANVAS, verbose=False)
    with mock.patch("openvino.Core", return_value=core):
        predict(np.zeros((*CANVAS, 3), np.uint8))  # loads the network
    return predict


def their_rows(predict, frame):
    return predict(frame)[0].boxes.data.numpy()[:, [0, 1, 2, 3, 5]]


def our_rows(detector, frame):
    (found,) = detector([frame])
    return np.c_[found.boxes, found.labels]


def kept(rows, wanted):
    """How many of `wanted` have a row of their class, at an IoU of 0.5."""
    near, far = np.maximum(rows[:, None], wanted)[..., :2], np.minimum(rows[:, None], wanted)
    common = (far[..., 2:4] - near).clip(0).prod(-1)
    ours, theirs = ((each[:, 2:4] - each[:, :2]).prod(-1) for each in (rows, wanted))
    overlaps = common / (ours[:, None] + theirs - common)
    return ((overlaps > 0.5) & (rows[:, 4:] == wanted[:, 4])).any(axis=0).sum()


def race(title, contenders):
    """Each contender is a function that gives a frame's rows, and its frames."""
    found = {name: list(map(*contender)) for name, contender in contenders.items()}
    runs = {name: lambda each=each: list(map(*each)) for name, each in contenders.items()}
    medians, first = interleave(runs, ROUNDS), next(iter(contenders))
    print(title)
    for name, seconds in medians.items():
        count = f"{sum(map(kept, found[name], found[first]))} of {sum(map(len, found[first]))}"
        ms, ratio = 1000 * seconds / len(found[name]), medians[first] / seconds
        print(f"  {name:32}{ms:7.1f} ms{ratio:6.2f}x  keeps {count}", flush=True)


def pictures():
    frames = photos(720, 1280)
    int8 = ("export.precision=int8", f"export.calibration={Path('images').resolve()}")

    def ours(target, *settings):
        model = compiled(target, "input.color=bgr", *settings)
        return partial(our_rows, Detector(model, backend=target, color="bgr")), frames

    def theirs(target, **options):
        return partial(their_rows, predictor(target, **options)), frames

    on_both = {target: {"Ultralytics": theirs(target), "detc": ours(target)} for target in TARGETS}
    on_both["onnxruntime"]["detc, int8"] = ours("onnxruntime", *int8)
    on_both["openvino"] |= {
        "Ultralytics, bf16": theirs("openvino", in_fp32=False),
        "detc, bf16": ours("openvino", "export.precision=bf16"),
        "Ultralytics, int8": theirs("openvino", in_fp32=False, int8=True, data="data.yaml"),
        "detc, int8": ours("openvino", *int8),
        "detc, int8 with early layers": ours("openvino", *int8, "export.early_layers=int8"),
    }
    for target, contenders in on_both.items():
        race(f"720p pictures on {target}", contenders)


def as_nv12(i420):
    luma, chroma = np.split(i420, [len(i420) * 2 // 3])
    return np.r_[luma, chroma.reshape(2, -1).T.reshape(chroma.shape)]


def frames():
    i420 = [cv2.cvtColor(photo, cv2.COLOR_BGR2YUV_I420) for photo in photos(1080, 1920)]
    forms = {
        "nv12": (list(map(as_nv12, i420)), cv2.COLOR_YUV2RGB_NV12),
        "i420": (i420, cv2.COLOR_YUV2RGB_I420),
    }
    for target in TARGETS:
        in_rgb = Detector(compiled(target, *FULL_HD), backend=target)
        for name, (given, code) in forms.items():
            in_yuv = Detector(compiled(target, *FULL_HD, f"input.format={name}"), backend=target)

            def on_the_host(frame, code=code, detector=in_rgb):
                return our_rows(detector, cv2.cvtColor(frame, code))

            assert all(np.array_equal(on_the_host(one), our_rows(in_yuv, one)) for one in given)
            contenders = {
                "cvtColor": (on_the_host, given),
                name: (partial(our_rows, in_yuv), given),
            }
            race(f"1080p {name} on {target}", contenders)


def panning(count):
    """The camera moves across each photo in turn."""
    wide = [photo[..., ::-1] for photo in photos(1080, 2080)]
    for number in range(count):
        scene, step = divmod(number, LONG // len(wide))
        yield wide[scene][:, 8 * step :][:, :1920]


def detc_run(model, target, clip):
    with contextlib.redirect_stdout(unread := io.StringIO()), contextlib.redirect_stderr(unread):
        app(["run", model, clip, "--backend", target, "--json"], standalone_mode=False)


def in_one_lane(model, target, clip):
    with mock.patch("detc.runtime.jobs.folders.lanes_for", return_value=1):
        detc_run(model, target, clip)


def streamed(predict, clip):
    for _ in predict(clip, stream=True):
        pass


def seconds_a_frame(run):
    times = []
    for count in (SHORT, LONG):
        time.sleep(0.3)  # lets the last contender's threads stop spinning
        start = time.perf_counter()
        run(f"{count}.mp4")
        times.append(time.perf_counter() - start)
    return (times[1] - times[0]) / (LONG - SHORT)


def video():
    for count in (SHORT, LONG):
        write_video(f"{count}.mp4", panning(count), rate=30, crf="23", preset="fast")
    for target in TARGETS:
        runs = {"Ultralytics": partial(streamed, predictor(target))}
        for form in ("pixels", "nv12", "i420"):
            model = compiled(target, *FULL_HD, *[f"input.format={form}"] * (form != "pixels"))
            runs[f"detc, {form}"] = partial(detc_run, model, target)
        runs["detc, a frame at a time"] = partial(in_one_lane, compiled(target, *FULL_HD), target)
        rounds = [{name: seconds_a_frame(run) for name, run in runs.items()} for _ in range(5)]
        medians = {name: statistics.median(each[name] for each in rounds) for name in runs}
        print(f"1080p video on {target}")
        for name, seconds in medians.items():
            print(f"  {name:32}{1000 * seconds:7.1f} ms{medians['Ultralytics'] / seconds:6.2f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(sys.argv[1], Path(folder, "yolo.pt"))
        shutil.copytree(sys.argv[2], Path(folder, "images"))
        with contextlib.chdir(folder):
            for part in (pictures, frames, video):
                if part.__name__ in sys.argv[3:] or not sys.argv[3:]:
                    part()
