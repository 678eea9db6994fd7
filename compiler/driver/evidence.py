"""Gathers what `verify` runs on, from its options and the spec, before any long work."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detc.compiler.frontends.shared.user_code import find_function, running_user_code
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.compiler.verification.data.coco import Annotations, Predictions
from detc.compiler.verification.data.dataset import Baseline, Dataset, Labels, Pipeline
from detc.compiler.verification.data.yolo import YoloLabels
from detc.runtime.errors import DetcError
from detc.runtime.model.stored import read_model
from detc.runtime.pictures.inputs import checked_fit
from detc.runtime.pictures.loading import Picture, Pixels
from detc.runtime.system.files import PathLike
from detc.runtime.system.listing import Listing, find_files


@dataclass(frozen=True)
class Evidence:
    """Each stands in for what the spec's `verify` block names."""

    images: PathLike | Iterable[Picture] | None = None
    annotations: PathLike | None = None
    predictions: PathLike | None = None
    fit: str = "auto"
    baseline: PathLike | None = None
    reference: Callable[[Pixels], Any] | Pipeline | None = None


def gather(spec: Spec, given: Evidence) -> Dataset:
    pictures, omissions = _pictures(spec, given.images)
    labels, fit = _labels(spec, given.annotations), checked_fit(given.fit)
    if labels is None and spec.settings.verify.min_ap is not None:
        hint = 'pass `--annotations FILE`, or add `annotations = "file"`'
        raise spec.at("verify.min_ap").error("`min_ap` needs annotations", hint)
    if labels is None and given.baseline is not None:
        raise DetcError("a baseline is compared by its AP, so it needs `--annotations`")
    if fit == "tile" and given.predictions is not None:
        raise DetcError("saved predictions are of whole pictures, and do not go with tiles")
    baseline = given.baseline
    return Dataset(
        pictures,
        labels,
        None if given.predictions is None else Predictions(given.predictions),
        fit,
        omissions,
        _pipeline(spec, given.reference),
        None if baseline is None else Baseline(Path(baseline).name, read_model(baseline)),
    )


def _pictures(
    spec: Spec, images: PathLike | Iterable[Picture] | None
) -> tuple[list[Picture], str | None]:
    if images is not None and not isinstance(images, str | os.PathLike):
        return list(images), None
    listing = _own_pictures(spec) if images is None else find_files([images])
    return list(listing.names), listing.omissions


def _own_pictures(spec: Spec) -> Listing:
    if (folder := spec.settings.verify.images) is None:
        hint = 'pass `--images FOLDER`, or add `verify { images = "folder" }`'
        raise spec.at("verify").error("verifying needs pictures", hint)
    try:
        return find_files([spec.path("verify.images", folder)])
    except DetcError as error:
        raise spec.at("verify.images").error(str(error)) from None


def _labels(spec: Spec, given: PathLike | None) -> Labels | None:
    if given is not None:
        return read_labels(Path(given))
    if (path := resources.annotations(spec)) is None:
        return None
    try:
        return read_labels(path)
    except DetcError as error:
        raise spec.at("verify.annotations").error(str(error)) from None


def read_labels(path: Path) -> Labels:
    return YoloLabels(path) if os.path.isdir(path) else Annotations(path)  # noqa: PTH112


def _pipeline(spec: Spec, given: Callable[[Pixels], Any] | Pipeline | None) -> Pipeline | None:
    if isinstance(given, Pipeline):
        return given
    if given is not None:
        return Pipeline(getattr(given, "__name__", type(given).__name__), given)
    if (function := resources.reference(spec)) is None:
        return None
    place = spec.at("verify.reference")
    with running_user_code(place, function, "the reference's file"):
        predict = find_function(place, function)

    def guarded(pixels: Pixels) -> Any:
        with running_user_code(place, function, f"`{function.name}`"):
            return predict(pixels)

    return Pipeline(function.name, guarded)
