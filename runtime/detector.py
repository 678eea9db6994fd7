"""Pictures in, detections out."""

import itertools
import os
import warnings
from collections.abc import Iterable

import numpy as np
from PIL import Image

from detc.runtime.contract import advice
from detc.runtime.detections import Detections as Detections
from detc.runtime.errors import DetcError, DetcWarning
from detc.runtime.files import PathLike
from detc.runtime.inputs import Fit, checked_fit, fit_for, fit_picture
from detc.runtime.pictures import Picture, load_picture
from detc.runtime.session import Session
from detc.runtime.stored import read_model


class Detector:
    """A compiled model, from an ONNX file or a TensorRT engine that `detc build` made.

    `backend` is `onnxruntime`, `cuda`, `openvino`, `tensorrt` or `tensorrt_rtx`. By default an
    ONNX file runs on ONNX Runtime's CPU provider, and an engine on the library that built it.
    Threads may share one, and a pickled one carries its model along.
    """

    def __init__(
        self, path: PathLike, *, fit: Fit | None = None, backend: str | None = None
    ) -> None:
        self._fit = None if fit is None else checked_fit(fit)
        self._session = Session(read_model(path), backend)
        self._session.start()

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._session.metadata.class_names

    def __call__(self, pictures: Iterable[Picture], *, fit: Fit | None = None) -> list[Detections]:
        """Takes paths, PIL images and [H,W,C] arrays in RGB order, in any number."""
        is_array = isinstance(pictures, np.ndarray) and pictures.ndim < 4
        if is_array or isinstance(pictures, str | os.PathLike | Image.Image):
            raise DetcError("a Detector takes a list of pictures: write `detector([picture])`")
        input_format = self._session.metadata.input
        fit = self._fit if fit is None else checked_fit(fit)
        fixed = fit and fit_for(self._session.metadata, fit)
        loaded = (load_picture(picture, input_format.channels) for picture in pictures)
        fitted = (fit_picture(pixels, input_format, fixed) for pixels in loaded)
        results: list[Detections] = []
        while batch := list(itertools.islice(fitted, input_format.batch)):
            results += self._session.detect(batch)
        for limits_hit in sorted({found.limits_hit for found in results} - {0}):
            message = f"a static bound may have changed the detections: {advice(limits_hit)}"
            warnings.warn(message, DetcWarning, stacklevel=2)
        return results
