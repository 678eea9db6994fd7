"""Takes a model through `init`, `compile` and `verify`."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from detc.compiler.driver import drafting
from detc.compiler.driver.compiled import Compiled, Origin
from detc.compiler.driver.evidence import Evidence, gather
from detc.compiler.driver.job import Job
from detc.compiler.exporting import starts, yolo
from detc.compiler.frontends.interface import DraftRequest
from detc.runtime.pictures.loading import Picture, load_picture
from detc.runtime.system.calls import PATH, WrongArgument
from detc.runtime.system.files import PathLike

_MODELS = "a torchvision detector, a transformers model, an Ultralytics model or a path"


@dataclass(frozen=True)
class Wishes:
    processor: object | None
    size: tuple[int, int] | None
    classes: PathLike | Sequence[str] | None
    overrides: Sequence[str]


def export_model(model: object, images: PathLike | list[Picture], wishes: Wishes) -> Compiled:
    scratch = tempfile.TemporaryDirectory(prefix="detc-")
    folder = Path(images) if isinstance(images, PATH) else _saved(images, Path(scratch.name))
    start = _start(model, wishes, _request(folder, wishes, Path(scratch.name)), Path(scratch.name))
    overrides = [*start.overrides, *wishes.overrides]
    if _needs_calibration(overrides):
        overrides += starts.as_overrides({"export.calibration": str(folder.absolute())})
    job = Job(start.spec, start.live, overrides)
    reference = start.reference and start.reference(job.translation)
    dataset = gather(job.spec, Evidence(images, reference=reference))
    compiled = job.compile()
    report = job.verify(compiled, dataset, None, "the export")
    origin = Origin(start.spec, start.live, overrides, reference, scratch)
    return replace(compiled, report=report, _origin=origin)


def _saved(pictures: Sequence[Picture], scratch: Path) -> Path:
    """Finding a spec and calibrating both read a folder. Verifying gets the pictures themselves."""
    if not pictures:
        raise WrongArgument("`images` is empty")
    (folder := scratch / "pictures").mkdir()
    for number, picture in enumerate(pictures):
        pixels = load_picture(picture, 3, lambda _: None)
        whole = pixels if pixels.dtype == np.uint8 else np.rint(pixels.clip(0, 1) * 255)
        Image.fromarray(whole.astype(np.uint8)).save(folder / f"{number:05}.png", compress_level=1)
    return folder


def _request(folder: Path, wishes: Wishes, scratch: Path) -> DraftRequest:
    classes = wishes.classes
    if classes is not None and not isinstance(classes, PATH):
        if not isinstance(classes, Iterable) or not all(isinstance(each, str) for each in classes):
            raise WrongArgument("`classes` is a list of names, or a file's path")
        classes = starts.write_names(classes, scratch)
    request = DraftRequest("", Path.cwd() / starts.NAME, (0, 0), None, trust_pickle=False)
    request = replace(request, classes=None if classes is None else Path(classes))
    request = drafting.with_pictures(request, folder, lambda _: None)  # `verify` will say so too
    return replace(request, size=wishes.size, largest=None) if wishes.size else request


def _start(model: object, wishes: Wishes, request: DraftRequest, scratch: Path) -> starts.Start:
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "transformers" in libraries and "torch" in libraries:
        return starts.of_transformers(model, wishes.processor, request)
    if wishes.processor is not None:
        raise WrongArgument("`processor` is only for a transformers model in memory")
    if isinstance(model, PATH):
        return starts.of_a_path(replace(request, source=os.fspath(model)))
    if yolo.is_ultralytics(model):
        return yolo.of_ultralytics(model, request, scratch)
    if "torch" in libraries and hasattr(model, "state_dict"):
        return starts.of_torchvision(model, request)
    raise WrongArgument(f"`model` is {_MODELS}, not a {type(model).__name__}")


def _needs_calibration(overrides: Sequence[str]) -> bool:
    given = dict(each.replace(" ", "").partition("=")[::2] for each in overrides)
    return given.get("export.precision", "").lower() == "int8" and "export.calibration" not in given
