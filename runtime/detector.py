"""Pictures in, detections out."""

import itertools
import os
import threading
import warnings
from collections.abc import Iterable
from typing import get_args

import numpy as np
from PIL import Image

from detc.runtime.contract import advice
from detc.runtime.detections import Detections as Detections
from detc.runtime.detections import canonical, restore, unpack
from detc.runtime.errors import DetcError, DetcWarning
from detc.runtime.files import PathLike
from detc.runtime.inputs import Fit, Fitted, fit_picture, pack
from detc.runtime.pictures import Picture, load_picture
from detc.runtime.runners import open_runner
from detc.runtime.stored import read_model


class Detector:
    """A compiled model, from an ONNX file or a TensorRT engine that `detc build` made.

    `backend` is `onnxruntime`, `cuda`, `openvino`, `tensorrt` or `tensorrt_rtx`. By default an
    ONNX file runs on ONNX Runtime's CPU provider, and an engine on the library that built it.
    """

    def __init__(
        self, path: PathLike, *, fit: Fit | None = None, backend: str | None = None
    ) -> None:
        self._fit = _checked(fit)
        model = read_model(path)
        self._metadata = model.metadata
        self._runner = open_runner(model, backend)
        self._lock = threading.Lock()

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._metadata.class_names

    def __call__(self, pictures: Iterable[Picture], *, fit: Fit | None = None) -> list[Detections]:
        """Takes paths, PIL images and [H,W,C] arrays in RGB order, in any number."""
        is_array = isinstance(pictures, np.ndarray) and pictures.ndim < 4
        if is_array or isinstance(pictures, str | os.PathLike | Image.Image):
            raise DetcError("a Detector takes a list of pictures: write `detector([picture])`")
        form, fit = self._metadata.input, _checked(fit) or self._fit
        fitted = (fit_picture(load_picture(item, form.channels), form, fit) for item in pictures)
        results: list[Detections] = []
        while batch := list(itertools.islice(fitted, form.batch)):
            results += self._detect(batch)
        for limits_hit in sorted({found.limits_hit for found in results} - {0}):
            message = f"a static bound may have changed the detections: {advice(limits_hit)}"
            warnings.warn(message, DetcWarning, stacklevel=2)
        return results

    def _detect(self, batch: list[Fitted]) -> list[Detections]:
        feeds = pack(batch, self._metadata.input)
        with self._lock:  # a runner reuses its buffers
            outputs = canonical(self._runner.run(feeds))
            found = [
                unpack(outputs, row, self._metadata, picture.pixels.shape[:2])
                for row, picture in enumerate(batch)
            ]
        return list(map(restore, found, batch))


def _checked(fit: Fit | None) -> Fit | None:
    if fit is not None and fit not in get_args(Fit):
        raise DetcError(f'`fit` is "letterbox" or "stretch", not {fit!r}')
    return fit
