"""Pictures in, detections out."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
import onnx
from PIL import Image

from detc.runtime.errors import DetcError, DetcWarning
from detc.runtime.jobs.finder import Finder
from detc.runtime.jobs.session import Session
from detc.runtime.model.backends import simulation_note
from detc.runtime.model.contract import OVERLAP, advice
from detc.runtime.model.controls import Threshold
from detc.runtime.model.stored import StoredModel, from_proto, read_model
from detc.runtime.pictures.formats import is_frame
from detc.runtime.pictures.inputs import Fit, Fitted, checked_fit
from detc.runtime.pictures.loading import (
    Picture,
    Pixels,
    TorchTensor,
    load_picture,
    with_red_and_blue_swapped,
)
from detc.runtime.pictures.streams import Stream, is_url
from detc.runtime.pictures.video import read_frames
from detc.runtime.results.detections import Detections as Detections
from detc.runtime.runners.options import Options
from detc.runtime.system.calls import PATH, called_as, require_type
from detc.runtime.system.files import PathLike
from detc.runtime.system.listing import is_video
from detc.runtime.system.threads import prefetched

_BOUND = "a static bound may have changed the detections"
_WHICH_COLOR = (
    "this model was compiled for BGR, but a Detector reads arrays as RGB and swaps them itself: "
    'pass color="bgr" for OpenCV\'s frames, or color="rgb" if these are RGB'
)


@runtime_checkable
class InMemory(Protocol):
    """What `compile` and `export` return."""

    @property
    def proto(self) -> onnx.ModelProto: ...


class Detector:
    """A compiled model: an ONNX file, what `detc build` made of one, or a `Compiled`.

    `backend` is `onnxruntime`, `cuda`, `openvino`, `tensorrt`, `tensorrt_rtx`, `webgpu`, `qnn` or
    `rknn`. By default an ONNX file runs on ONNX Runtime's CPU provider, and anything else on the
    backend that built it. `simulate` runs a model for an NPU on its vendor's simulator.
    `color` is the order of the arrays and tensors that it is given, by default RGB.
    `threshold` may be a list by label. `iou`, or a threshold below the spec's, needs `adjustable`.
    On a GPU, `device` is the card's number, and `tf32` allows rounding past the fp32 tolerances.
    On a CPU, `threads` is how many the model runs on: by default, all that the process may use.
    Threads may share one, and a pickled one carries its model along.
    """

    @called_as('Detector("model.onnx", threshold=0.5)')
    def __init__(
        self,
        path: PathLike | InMemory,
        *,
        fit: Fit | None = None,
        backend: str | None = None,
        overlap: float = OVERLAP,
        threshold: Threshold | None = None,
        color: Literal["rgb", "bgr"] | None = None,
        tf32: bool = False,
        device: int = 0,
        iou: float | None = None,
        simulate: bool = False,
        threads: int | None = None,
    ) -> None:
        if color not in (None, "rgb", "bgr"):
            raise DetcError(f'`color` is "rgb" or "bgr", not {color!r}')
        require_type("backend", backend, str | None, "a name")
        require_type("overlap", overlap, Real, "a share")
        if threads is not None and (type(threads) is not int or threads < 1):
            raise DetcError(f"`threads` is a count from 1, not {threads!r}")
        options = Options(threads or 0, tf32=tf32, device=device, simulate=simulate)
        self._session, self._color = Session(_model_in(path), backend, options), color
        fit = None if fit is None else checked_fit(fit)
        self._finder = Finder(self._session, fit, overlap, threshold, iou=iou)
        self._stream: Stream | None = None
        self._session.start()
        if simulate:
            warnings.warn(simulation_note(self._session.backend), DetcWarning, stacklevel=3)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._session.metadata.class_names

    @property
    def dropped_frames(self) -> int:
        """Of the latest live stream: how many were skipped, since a newer one had come."""
        return self._stream.dropped if self._stream else 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stream": None}

    def __call__(self, pictures: Iterable[Picture], *, fit: Fit | None = None) -> list[Detections]:
        """Takes paths, files' bytes, PIL images, [H,W,C] arrays or [C,H,W] tensors."""
        return list(self.stream(_several(pictures), fit=fit))

    def stream(
        self,
        pictures: Iterable[Picture] | PathLike,
        *,
        fit: Fit | None = None,
        ca_file: PathLike | None = None,
    ) -> Iterator[Detections]:
        """Yields as it goes, never more than a batch ahead. It also takes a video's path or URL.

        `ca_file` is the certificate of a CA to trust for that URL, in place of the system's.
        """
        finder = self._finder if fit is None else replace(self._finder, fit=checked_fit(fit))
        fitted, told = map(finder.prepare, self._loaded(pictures, ca_file)), {0}
        for batch in _batches(fitted, 1 if is_url(pictures) else finder.pictures_at_once):
            for found in finder(batch):
                if found.limits_hit not in told:
                    told.add(found.limits_hit)
                    warnings.warn(
                        f"{_BOUND}: {advice(found.limits_hit)}", DetcWarning, stacklevel=3
                    )
                yield found

    def _loaded(
        self, pictures: Iterable[Picture] | PathLike, ca_file: PathLike | None
    ) -> Iterator[Pixels]:
        wanted = self._session.metadata.input
        if is_url(pictures):
            self._stream = Stream(str(pictures), wanted, ca_file)
            return (frame.pixels for frame in self._stream)
        if isinstance(pictures, str | os.PathLike) and is_video(Path(pictures)):
            return (frame.pixels for frame in prefetched(read_frames(Path(pictures), wanted), 2))
        return map(self._load, _several(pictures))

    def _load(self, picture: Picture) -> Pixels:
        frame = self._session.metadata.input
        if isinstance(picture, np.ndarray) and is_frame(picture, frame):
            return picture
        pixels = load_picture(picture, frame.channels)
        if not isinstance(picture, np.ndarray | TorchTensor) or frame.channels < 3:
            return pixels
        if self._color is None and frame.color == "bgr":
            self._color = "rgb"
            warnings.warn(_WHICH_COLOR, DetcWarning, stacklevel=4)
        return with_red_and_blue_swapped(pixels) if self._color == "bgr" else pixels


def _model_in(source: PathLike | InMemory) -> StoredModel:
    if isinstance(source, InMemory):
        return from_proto(source.proto)
    require_type("path", source, PATH, "a compiled model's path, or what `export` returned")
    return read_model(source)


def _batches(pictures: Iterator[Fitted], size: int) -> Iterator[list[Fitted]]:
    """The pictures before a bad one still run."""
    batch = []
    try:
        for picture in pictures:
            batch.append(picture)
            if len(batch) == size:
                yield batch
                batch = []
    except DetcError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def _several(pictures: Any) -> Iterable[Picture]:
    is_array = isinstance(pictures, np.ndarray | TorchTensor) and pictures.ndim < 4
    if is_array or isinstance(pictures, str | os.PathLike | bytes | Image.Image):
        raise DetcError("a Detector takes a list of pictures: write `detector([picture])`")
    if not isinstance(pictures, Iterable):
        kind = type(pictures).__name__
        raise DetcError(
            f"a Detector takes a list of pictures, not a {kind}: write `detector([picture])`"
        )
    several: Iterable[Picture] = pictures
    return several
