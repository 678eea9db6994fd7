import json
import pickle
import subprocess
import sys
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from packaging.requirements import Requirement
from PIL import Image

from detc.runtime import DetcError, DetcWarning, Detector
from support.cases import DEMO_PICTURES, ROOT, demo, shared
from support.commands import detc
from support.pictures import picture

FEW = DEMO_PICTURES / "few.jpg"
IMAGE = Image.open(FEW)
PIXELS = np.array(IMAGE)


def test_takes_any_number_of_pictures_in_any_form():
    (single,) = demo().detector([FEW])
    forms = [FEW, str(FEW), IMAGE, PIXELS, PIXELS / 255]
    results = demo("input.batch=3").detector(iter(forms))
    assert len(results) == 5 and demo().detector([]) == []
    for found in results:
        assert found.names == single.names and len(found) == 5
        np.testing.assert_allclose(found.boxes, single.boxes, atol=1e-3)


@pytest.mark.parametrize(
    ("pictures", "words"),
    [
        ([PIXELS[:200]], 'takes pictures of 300x400 .* this is 200x400: pass fit="letterbox"'),
        ([PIXELS.transpose(2, 0, 1)], r"wants \[height, width, 3\] pictures, not \[3, 300, 400\]"),
        ([PIXELS.astype(int)], "not int64"),
        ([PIXELS.astype(float)], "divide this by 255"),
        ([PIXELS / 100], "between 0 and 1"),
        ([None], "a path, a PIL image or a NumPy array"),
        (PIXELS, r"detector\(\[picture\]\)"),
    ],
)
def test_says_what_the_model_wants(pictures, words):
    with pytest.raises(DetcError, match=words):
        demo().detector(pictures)


@pytest.mark.parametrize("settings", [[], ["postprocess.masks=image"]])
@pytest.mark.parametrize(
    ("fit", "size", "rows"), [("letterbox", (800, 500), 250), ("stretch", (1200, 600), 300)]
)
def test_a_fitted_pictures_results_come_back_in_its_pixels(settings, fit, size, rows):
    detector, large = demo(*settings).detector, IMAGE.resize(size)
    by_hand = np.full_like(PIXELS, 114)
    by_hand[:rows] = large.resize((400, rows), Image.Resampling.BILINEAR)
    (plain,), (found,) = detector([by_hand]), detector([large], fit=fit)
    scale = np.tile(np.array(size) / (400, rows), 2)
    np.testing.assert_allclose(found.boxes, np.minimum(plain.boxes * scale, size * 2), atol=1e-3)
    assert len(found) > 2
    for row in range(len(found)):
        ours = found.image_mask(row) > 0.5
        theirs = np.array(Image.fromarray(plain.image_mask(row)[:rows]).resize(size)) > 0.5
        assert (ours & theirs).sum() / (ours | theirs).sum() > 0.8


def test_takes_tensors_and_a_files_bytes():
    tensor = torch.tensor(PIXELS).permute(2, 0, 1)
    forms = [FEW.read_bytes(), tensor, (tensor / 255).requires_grad_()]
    (expected,), batch = demo().detector([FEW]), demo().detector(tensor[None])
    assert all(np.array_equal(f.boxes, expected.boxes) for f in (*demo().detector(forms), *batch))
    with pytest.raises(DetcError, match=r"a tensor is \[3, height, width\]"):
        demo().detector([torch.tensor(PIXELS)])


def test_rows_can_be_chosen():
    (found,) = demo().detector([FEW])
    for rows in (found.scores <= found.scores[3], slice(3, None), [3, 4], np.array([-2, -1])):
        assert found[rows].names == found.names[3:]
        assert np.array_equal(found[rows].image_mask(1), found.image_mask(4))
    (kept,) = Detector(demo().path, threshold=float(found.scores[3]))([FEW])
    assert np.array_equal(kept.masks, found.masks[:3]) and len(found[[]]) == 0


def test_opencvs_frames(recwarn):
    case, frame = shared("ssd", "input.color=bgr"), picture(0)
    (expected,) = case.detector([Image.fromarray(frame)])
    (found,) = Detector(case.path, color="bgr")([frame[..., ::-1]])
    assert np.array_equal(found.boxes, expected.boxes) and not recwarn
    unsaid = Detector(case.path)
    assert unsaid([frame, frame]) and unsaid([frame])
    assert ['color="bgr"' in str(warning.message) for warning in recwarn] == [True]


def test_a_fork_while_another_thread_detects():
    code = f"""
import os, signal, threading
from detc.runtime import Detector
detector, pictures = Detector({str(demo().path)!r}), [{str(FEW)!r}]
detector(pictures)
busy = threading.Thread(target=detector, args=[pictures * 30])
busy.start()
for _ in range(4):
    if not (child := os.fork()):
        signal.alarm(60)
        raise SystemExit(len(detector(pictures)[0]))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["5"] * 4, done.stderr


def test_a_hit_bound_warns_with_the_setting():
    with pytest.warns(DetcWarning, match="postprocess.nms.candidates"):
        (found,) = demo("postprocess.nms.candidates=41").detector([DEMO_PICTURES / "crowd.jpg"])
    assert found.limits_hit == 2


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_threads_and_copies_get_their_own_results(backend):
    detector, paths = Detector(demo().path, backend=backend), sorted(DEMO_PICTURES.iterdir()) * 4
    expected = [found.boxes.tolist() for found in detector(paths)]
    copy = pickle.loads(pickle.dumps(detector))
    with ThreadPoolExecutor(4) as pool:
        assert [
            found.boxes.tolist() for (found,) in pool.map(copy, [[p] for p in paths])
        ] == expected


@pytest.mark.parametrize(
    ("form", "tensors"),
    [
        ("packed", "images:uint8[1,75,100,3] detections:float32[1,30,6] limits_hit:int32[1,1]"),
        (
            "deepstream",
            "images:float32[1,3,75,100] num_detections:int32[1,1] detection_boxes:float32[1,30,4] "
            "detection_scores:float32[1,30] detection_classes:float32[1,30] limits_hit:int32[1,1]",
        ),
    ],
)
def test_other_forms_of_outputs(form, tensors):
    case = shared("retina", f"export.outputs={form}", "postprocess.threshold=0.6")
    found = detc("inspect", case.path, "--json").json
    ports = [
        f"{p['name']}:{p['type']}{p['shape']}".replace(" ", "")
        for p in found["inputs"] + found["outputs"]
    ]
    assert " ".join(ports) == tensors
    assert case.sound().detections < 60  # so some rows are empty


def test_an_engine_needs_its_own_metadata(here):
    detc("build", shared("ssd").path, "-o", "a.engine")
    (here / "a.engine").write_bytes((here / "a.engine").read_bytes()[:-9])
    with pytest.raises(DetcError, match="cut short"):
        Detector("a.engine")
    (here / "a.engine.json").unlink()
    with pytest.raises(DetcError, match=r"needs a\.engine\.json"):
        Detector("a.engine")


def test_a_later_format_asks_for_an_upgrade(here):
    proto = onnx.load(demo().path)
    entry = next(item for item in proto.metadata_props if item.key == "detc")
    entry.value = json.dumps(json.loads(entry.value) | {"format": 99})
    onnx.save(proto, "later.onnx")
    with pytest.raises(DetcError, match="upgrade detc"):
        Detector("later.onnx")


def test_a_stored_model_of_format_1_still_runs():
    """The file is never made again: it stands for those that users have kept."""
    (found,) = Detector(Path(__file__).with_name("format-1.onnx"), fit="letterbox")([FEW])
    assert len(found) == 20 and found.image_mask(0).shape == (300, 400)


def installed_with(name):
    """A distribution, and all that it needs without its extras."""
    yield distribution(name)
    for requirement in map(Requirement, distribution(name).requires or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield from installed_with(requirement.name)


def test_runs_in_a_venv_with_only_the_light_install(here):
    venv.create(here / "venv")
    (packages,) = (here / "venv").glob("lib/*/site-packages")
    light = ["numpy", "onnx", "onnxruntime", "pillow", "pydantic"]
    tops = {
        file.parts[0] for name in light for found in installed_with(name) for file in found.files
    }
    for top in tops - {"..", "__pycache__"}:
        (packages / top).symlink_to(Path(sysconfig.get_path("purelib"), top))
    (packages / "detc").mkdir()
    (packages / "detc" / "runtime").symlink_to(ROOT / "runtime")
    code = "import importlib.util, sys; from detc.runtime import Detector\n"
    code += "print(importlib.util.find_spec('torch'), len(Detector(sys.argv[1])([sys.argv[2]])[0]))"
    done = subprocess.run(
        [here / "venv/bin/python", "-I", "-c", code, demo().path, FEW],
        capture_output=True,
        text=True,
    )
    assert done.stdout == "None 5\n", done.stderr
