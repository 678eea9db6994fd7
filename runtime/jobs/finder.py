"""From loaded pictures to their detections, with the choices that are made at run time."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from detc.runtime.errors import DetcError
from detc.runtime.jobs.scale import detect_closer, size_at_the_networks_scale
from detc.runtime.jobs.session import Session
from detc.runtime.jobs.tiles import detect_in_tiles
from detc.runtime.model import controls
from detc.runtime.model.contract import OVERLAP
from detc.runtime.model.metadata import Metadata
from detc.runtime.pictures import formats
from detc.runtime.pictures.inputs import Fit, Fitted, fit_for, fit_picture
from detc.runtime.pictures.loading import Pixels, resize_planes
from detc.runtime.results.detections import Detections

_MOST_OVERLAP = 0.9
_FEWEST_LEVELS, _ROUNDING = 12, 0.01


def require_tileable(about: Metadata) -> None:
    if about.crop:
        raise DetcError("this model would see only its `crop` of each tile: compile without it")


def prepared(pixels: Pixels, about: Metadata, fit: Fit | None) -> Fitted:
    """A picture that is to be cut into tiles stays as it is."""
    if about.rounds_to_bytes and pixels.dtype != np.uint8:
        _require_its_levels_kept(pixels)
    if fit == "tile":
        pixels = in_rgb(pixels, about)
        size = (pixels.shape[0], pixels.shape[1])
        return Fitted(pixels, size, size)
    fitted = fit_picture(pixels, about.input, fit and fit_for(about, fit))
    if fit == "auto" and (larger := size_at_the_networks_scale(fitted, about)):
        return replace(fitted, closer=resize_planes(in_rgb(pixels, about), *larger))
    return fitted


def in_rgb(pixels: Pixels, about: Metadata) -> Pixels:
    if not formats.is_frame(pixels, about.input):
        return pixels
    formats.size_of_frame(pixels, about.input)  # it refuses a broken one
    return formats.decoded(pixels, about.input)


def _require_its_levels_kept(pixels: Pixels) -> None:
    """A thermal camera's whole scene may lie within a few of the 256 levels of a byte."""
    if not 1 <= (span := float(np.ptp(pixels)) * 255) < _FEWEST_LEVELS:
        return
    levels = pixels * 255
    if abs(levels - np.rint(levels)).max() > _ROUNDING:
        raise DetcError(
            f"the model keeps 8 bits of a pixel, which leaves this picture {span + 1:.0f} levels: "
            "compile it with `input.dtype = float32` and `resize(filter = linear)`, or scale the "
            "picture"
        )


@dataclass(frozen=True)
class Finder:
    session: Session
    fit: Fit | None
    overlap: float = OVERLAP
    threshold: controls.Threshold | None = None
    enlarges_masks: bool = True
    """If not, a fitted picture's pasted masks keep the model's size until one is asked for."""
    iou: float | None = None

    def __post_init__(self) -> None:
        about = self.session.metadata
        if not 0 <= self.overlap <= _MOST_OVERLAP:
            raise DetcError(f"`overlap` is a share from 0 to {_MOST_OVERLAP}, not {self.overlap}")
        if self.fit == "tile":
            require_tileable(about)
        controls.chosen(about, self.threshold, self.iou)  # it refuses now, and not at a picture

    @property
    def pictures_at_once(self) -> int:
        return 1 if self.fit == "tile" else self.session.metadata.input.batch

    def prepare(self, pixels: Pixels) -> Fitted:
        """Any thread may do this, ahead of the model."""
        return prepared(pixels, self.session.metadata, self.fit)

    def __call__(self, batch: list[Fitted]) -> list[Detections]:
        about, detect = self.session.metadata, partial(self._detect, enlarges_masks=True)
        if self.fit == "tile":
            return [
                detect_in_tiles(picture.pixels, about.input, self.overlap, detect)
                for picture in batch
            ]
        plain = [picture for picture in batch if picture.closer is None]
        found = iter(self._detect(plain, enlarges_masks=self.enlarges_masks) if plain else ())
        return [
            next(found) if picture.closer is None else detect_closer(picture, about, detect)
            for picture in batch
        ]

    def _detect(self, batch: list[Fitted], *, enlarges_masks: bool) -> list[Detections]:
        about = self.session.metadata
        chosen = controls.chosen(about, self.threshold, self.iou)
        results = self.session.detect(batch, chosen, enlarges_masks=enlarges_masks)
        if self.threshold is None:
            return results
        cuts = np.array(controls.by_class(about, self.threshold), np.float32)
        return [found[found.scores > cuts.take(found.labels, mode="clip")] for found in results]
