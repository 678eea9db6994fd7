"""The configs that exporters save beside an ONNX file: optimum's, MMDeploy's and Paddle's."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, PositiveFloat, TypeAdapter

from detc.compiler.frontends.shared import processors
from detc.compiler.search.file.optimum import Labels, Processor
from detc.compiler.search.file.statements import Stated, Statements, said
from detc.compiler.search.records.feeding import Colour, Feeding, Fitting, Scaling
from detc.compiler.spec.entries import nest
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.values import Fraction, Rows, Side
from detc.runtime.system import files

Parsed = TypeVar("Parsed")

_BILINEAR, _INTER_LINEAR = 2, 1
"""As Pillow and as OpenCV number it."""


@dataclass(frozen=True)
class Config:
    statements: Statements = field(default_factory=Statements)
    about: dict[str, str] = field(default_factory=dict)
    """In the form of a file's own metadata."""


def config_beside(network: Path, bare: Spec) -> Config:
    folder = network.resolve().parent
    return _optimum(folder, bare) or _mmdeploy(folder) or _paddle(folder) or Config()


def _parsed(path: Path, form: type[Parsed]) -> Parsed | None:
    """None where it is missing, or is another tool's file of that name."""
    if not path.is_file():
        return None
    adapter, data = TypeAdapter(form), files.read(path)
    try:
        if path.suffix == ".json":
            return adapter.validate_json(data)
        return adapter.validate_python(yaml.safe_load(data))
    except (ValueError, yaml.YAMLError):
        return None


def _of_feeding(feeding: Feeding, source: str, *, is_bilinear: bool = True) -> Statements:
    caveat = "" if is_bilinear else "It names another filter, which detc lacks."
    return Statements(
        Stated(feeding.colour, source),
        Stated(feeding.scaling, source),
        Stated(feeding.fitting, source, caveat),
    )


def _optimum(folder: Path, bare: Spec) -> Config | None:
    """On the hub, the network is in a folder `onnx` of its own."""
    for place in (folder, folder.parent) if folder.name == "onnx" else (folder,):
        processor = _parsed(place / "preprocessor_config.json", Processor)
        if processor and (kind := processors.KINDS.get(processor.class_name)):
            bilinear = processor.with_named_sides().model_copy(update={"resample": _BILINEAR})
            steps = processors.before_the_network(bare, bilinear, kind)
            feeding = Feeding.of(Settings.model_validate(nest(steps)))
            source = "preprocessor_config.json"
            statements = _of_feeding(feeding, source, is_bilinear=processor.resample == _BILINEAR)
            statements = replace(statements, limit=said(kind.most_pairs, source))
            names = (_parsed(place / "config.json", Labels) or Labels()).id2label
            scores = "sigmoid" if kind.every_class else "softmax"
            return Config(statements, {"class_scores": scores, "names": repr(names)})
    return None


class _Transform(BaseModel):
    """A step of MMDeploy's or of Paddle's, with the arguments of all that matter here."""

    type: str
    keep_ratio: bool = False
    size: tuple[Side, Side] | None = None
    target_size: tuple[Side, Side] | None = None
    size_divisor: Side | None = None
    stride: int = 0
    pad_val: Any = 0
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    to_rgb: bool = True
    is_scale: bool = True
    norm_type: str | None = "mean_std"
    fill_value: Any = 114
    pad_to_square: bool = False
    interp: int = _INTER_LINEAR


class _Task(BaseModel):
    transforms: list[_Transform] = []


class _Pipeline(BaseModel):
    tasks: list[_Task]


class _MMDeploy(BaseModel):
    pipeline: _Pipeline


def _mmdeploy(folder: Path) -> Config | None:
    config = _parsed(folder / "pipeline.json", _MMDeploy)
    steps = [step for task in config.pipeline.tasks for step in task.transforms] if config else []
    resize = next(_of_type(steps, "Resize"), None)
    normalize = next(_of_type(steps, "Normalize"), None)
    if not (resize and resize.size and normalize):
        return None
    fitting = Fitting("stretch", resize.size[::-1])
    if resize.keep_ratio:
        fitting = _kept_in_shape(resize.size, steps)
    colour: Colour = "rgb" if normalize.to_rgb else "bgr"
    order = 1 if normalize.to_rgb else -1
    scaling = _scaling(normalize.mean[::order], normalize.std[::order], white=255)
    return Config(_of_feeding(Feeding(colour, scaling, fitting), "pipeline.json"))


def _kept_in_shape(size: tuple[int, int], steps: list[_Transform]) -> Fitting:
    """Its two numbers bound the longer and the shorter side, and a `Pad` gives its width first."""
    is_normalised = False
    for step in steps:
        is_normalised |= step.type == "Normalize"
        if step.type == "Pad" and (step.size or step.pad_to_square):
            width, height = step.size or (max(size), max(size))
            fill = None if is_normalised else _grey(step.pad_val)
            return Fitting.letterbox((height, width), "corner", fill)
    multiple = max((pad.size_divisor or 1 for pad in _of_type(steps, "Pad")), default=1)
    return Fitting("sides", (min(size), max(size)), multiple=multiple, round="nearest")


class _PaddleNms(BaseModel):
    nms_threshold: Fraction | None = None
    keep_top_k: Rows | Literal[-1] = -1


class _Paddle(BaseModel):
    Preprocess: list[_Transform]
    label_list: list[str] = []
    draw_threshold: Fraction | None = None
    NMS: _PaddleNms = _PaddleNms()


def _paddle(folder: Path) -> Config | None:
    names = (name for name in ("infer_cfg.yml", "inference.yml") if (folder / name).is_file())
    config = _parsed(folder / (source := next(names, "infer_cfg.yml")), _Paddle)
    resize = next(_of_type(config.Preprocess, "Resize"), None) if config else None
    if not (config and resize and resize.target_size):
        return None
    fitting, scaling = Fitting("stretch", resize.target_size), Scaling(255)
    if resize.keep_ratio:
        multiple = max((pad.stride for pad in _of_type(config.Preprocess, "PadStride")), default=0)
        sides = min(resize.target_size), max(resize.target_size)
        fitting = Fitting("sides", sides, multiple=max(multiple, 1), round="nearest")
    for pad in _of_type(config.Preprocess, "Pad"):
        fitting = Fitting.letterbox(pad.size or resize.target_size, "corner", _grey(pad.fill_value))
    for step in _of_type(config.Preprocess, "NormalizeImage"):
        step = step if step.norm_type == "mean_std" else _Transform(type="", is_scale=step.is_scale)
        scaling = _scaling(step.mean, step.std, white=1 if step.is_scale else 255)
    is_bilinear = resize.interp == _INTER_LINEAR
    statements = replace(
        _of_feeding(Feeding("rgb", scaling, fitting), source, is_bilinear=is_bilinear),
        threshold=said(config.draw_threshold, source),
        iou=said(config.NMS.nms_threshold, source),
        limit=said(config.NMS.keep_top_k if config.NMS.keep_top_k > 0 else None, source),
    )
    return Config(statements, {"names": repr(config.label_list)})


def _of_type(steps: list[_Transform], name: str) -> Iterator[_Transform]:
    return (step for step in steps if step.type == name)


def _grey(written: Any) -> int:
    """A number, one for each channel, or those under `img`."""
    written = written.get("img", 0) if isinstance(written, dict) else written
    level = written[0] if isinstance(written, list) and written else written
    return round(min(255, max(0, level))) if isinstance(level, int | float) else 0


def _scaling(mean: tuple[float, ...], std: tuple[float, ...], white: int) -> Scaling:
    """From statistics in RGB order, on a scale of 0 to `white`."""

    def shares(values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(round(value / white, 8) for value in values)

    if set(std) == {1}:
        return Scaling(255 if white == 255 else 1, shares(mean) if any(mean) else ())
    return Scaling(1, shares(mean) if any(mean) else (), shares(std))
