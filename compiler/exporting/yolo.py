"""An Ultralytics model, through its own `export` and `predict`. That library is never imported."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detc.compiler.common.quiet import quiet
from detc.compiler.exporting.starts import Start, as_overrides, of_a_path
from detc.compiler.frontends.interface import DraftRequest, Translation
from detc.compiler.reference import Rules
from detc.compiler.verification.data.dataset import Pipeline
from detc.runtime.errors import DetcError, first_line
from detc.runtime.pictures.loading import Pixels
from detc.runtime.system.progress import announce

_TASKS = ("detect", "segment", "pose", "obb")
_QUIETLY = {"device": "cpu", "verbose": False}


def is_ultralytics(model: object) -> bool:
    return all(hasattr(model, name) for name in ("export", "predict", "task", "model"))


def of_ultralytics(model: Any, request: DraftRequest, scratch: Path) -> Start:
    if model.task not in _TASKS:
        raise DetcError(f"this model is for the task `{model.task}`, not for finding objects")
    if isinstance(model.model, str | os.PathLike):
        raise DetcError(
            f"this YOLO only runs the file {model.model}: pass that path, or the `.pt`'s YOLO"
        )
    announce("Exporting with Ultralytics")
    with _calling_it():
        twin = _twin(model, scratch)
        blank = np.zeros((*request.size, twin.model.yaml.get("channels", 3)), np.uint8)
        twin.predict(blank, save=False, **_QUIETLY)
        # It pads a picture only as far as its stride needs.
        canvas, fit = list(twin.predictor.preprocess([blank]).shape[2:]), twin.predictor.imgsz
        file = _twin(model, scratch).export(format="onnx", imgsz=canvas, simplify=False, **_QUIETLY)
    its_own = replace(
        request, source=str(file), output=scratch / "model.det", largest=None, pictures=()
    )
    start = of_a_path(its_own)
    # In a canvas that was rounded down, a picture would be scaled a little less.
    sizes = {"preprocess.resize.fit": list(fit)} if canvas != list(fit) else {}
    overrides = [*start.overrides, *as_overrides(sizes)]
    return replace(start, overrides=overrides, reference=partial(_predictor, twin))


def _twin(model: Any, scratch: Path) -> Any:
    """Predicting fuses a model's layers, and an export lands beside its checkpoint."""
    helpers = (getattr(model, name, None) for name in ("predictor", "trainer", "session", "ckpt"))
    twin = copy.deepcopy(model, {id(helper): None for helper in helpers if helper is not None})
    name = Path(getattr(twin.model, "pt_path", None) or "model.pt").with_suffix(".pt").name
    twin.model.pt_path = str(scratch / name)
    return twin


@contextmanager
def _calling_it() -> Iterator[None]:
    """It would install what it misses, and it hides the GPUs from a process that picks the CPU."""
    names = ("ULTRALYTICS_SKIP_REQUIREMENTS_CHECKS", "CUDA_VISIBLE_DEVICES")
    kept = {name: os.environ[name] for name in names if name in os.environ}
    os.environ[names[0]] = "1"
    try:
        with quiet():
            yield
    except Exception as error:
        raise DetcError(f"Ultralytics fails on this model: {first_line(error)}") from error
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(kept)


def _predictor(twin: Any, translation: Translation) -> Pipeline:
    predict = partial(_predict, twin, translation.reference.rules)
    return Pipeline("predict", predict, drops_empty_masks=True)


def _predict(twin: Any, rules: Rules, pixels: Pixels) -> dict[str, Any]:
    """With the spec's own threshold, NMS and limit."""
    settings: dict[str, Any] = {
        "conf": max(0.0, float(rules.thresholds.min())),
        "classes": rules.only,
    }
    settings |= {"max_det": rules.limit, "retina_masks": True, "save": False}
    if rules.has_nms:
        settings |= {"iou": rules.iou, "agnostic_nms": rules.is_agnostic}
    as_opencv_reads = pixels[..., ::-1] if pixels.shape[2] == 3 else pixels
    with _calling_it():
        (result,) = twin.predict(np.ascontiguousarray(as_opencv_reads), **settings, **_QUIETLY)
    rows = result.boxes if result.obb is None else result.obb
    kept = rows.conf.numpy() > rules.threshold_of(rows.cls.int().numpy())
    parts = {
        "boxes": rows.xyxy if result.obb is None else rows.xywhr,
        "scores": rows.conf,
        "labels": rows.cls,
        "masks": None if result.masks is None else result.masks.data,
        "keypoints": None if result.keypoints is None else result.keypoints.data,
    }
    return {name: part.numpy()[kept] for name, part in parts.items() if part is not None}
