"""How a picture reaches the network."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from detc.compiler.program import Size
from detc.compiler.spec.schema import Preprocess, Settings

Colour = Literal["rgb", "bgr"]

# Scalings whose black and white differ by less than this share of their span look alike.
_ALIKE = 0.1


@dataclass(frozen=True)
class Scaling:
    range: Literal[1, 255] = 1
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()

    @property
    def black_and_white(self) -> tuple[float, float]:
        mean, std = np.mean(self.mean or 0), np.mean(self.std or 1)
        black, white = (np.array([0, 1]) - mean) / std * self.range
        return black, white

    def is_like(self, other: "Scaling") -> bool:
        black, white = self.black_and_white
        return math.dist((black, white), other.black_and_white) < _ALIKE * (white - black)

    def for_channels(self, channels: int) -> "Scaling":
        def spread(values: tuple[float, ...]) -> tuple[float, ...]:
            fits = len(values) in (0, channels)
            return values if fits else (round(float(np.mean(values)), 3),) * channels

        return replace(self, mean=spread(self.mean), std=spread(self.std))

    def __str__(self) -> str:
        return " to ".join(f"{end:.3g}" for end in self.black_and_white)

    def as_written(self) -> str:
        """As the lines of a spec, since the range alone does not tell two scalings apart."""
        given = (("mean", self.mean), ("std", self.std))
        arguments = ", ".join(f"{name} = {list(values)}" for name, values in given if values)
        step = f"`normalize({arguments})`" if arguments else "no `normalize`"
        return f"`range = {self.range}` with {step}"


@dataclass(frozen=True)
class Fitting:
    way: Literal["stretch", "fit", "sides", "unscaled"]
    size: Size | None = None
    """What it is stretched to or fitted into. For `sides`, the least and the most of a side."""
    canvas: Size | None = None
    multiple: int | None = None
    """In place of `canvas`: what each side is padded to a multiple of."""
    place: Literal["corner", "center"] = "corner"
    fill: int | None = None
    filter: str = "opencv"
    round: str = "down"
    cut_to: int | None = None
    """What each side is cut down to a multiple of."""

    @classmethod
    def letterbox(cls, canvas: Size, place: Any = "center", fill: int | None = 114) -> "Fitting":
        return cls("fit", canvas, canvas, place=place, fill=fill, round="nearest")

    @classmethod
    def of(cls, steps: Preprocess) -> "Fitting":
        resize, pad = steps.resize, steps.pad
        rest = cls(
            "unscaled",
            canvas=(pad.height, pad.width) if pad.height and pad.width else None,
            multiple=pad.multiple,
            place=pad.place or "corner",
            fill=pad.fill,
            filter=resize.filter or "linear",
            round=resize.round or "down",
            cut_to=resize.multiple,
        )
        if resize.fit:
            return replace(rest, way="fit", size=(resize.fit[0], resize.fit[1]))
        if resize.height and resize.width:
            return replace(rest, way="stretch", size=(resize.height, resize.width))
        if resize.min and resize.max:
            return replace(rest, way="sides", size=(resize.min, resize.max))
        return rest

    @property
    def pads(self) -> bool:
        return bool(self.canvas or self.multiple)

    def onto(self, canvas: Size) -> "Fitting":
        """The same habits, for a network that takes only this size."""
        if self.way in ("stretch", "sides"):
            return Fitting("stretch", canvas, filter=self.filter)
        size = canvas if self.way == "fit" else None
        return replace(self, size=size, canvas=canvas, multiple=None)

    def steps(self) -> dict[str, dict[str, Any]]:
        """The arguments of `resize` and `pad`."""
        first, second = self.size or (None, None)
        rounding = None if self.round == "down" else self.round
        ways: dict[str, dict[str, Any]] = {
            "stretch": {"height": first, "width": second},
            "fit": {"fit": [first, second], "round": rounding},
            "sides": {"min": first, "max": second, "round": rounding},
            "unscaled": {},
        }
        steps = {}
        if resize := ways[self.way]:
            steps["resize"] = resize | {"multiple": self.cut_to, "filter": self.filter}
        if self.pads:
            height, width = self.canvas or (None, None)
            place = "center" if self.place == "center" else None
            sides = {"height": height, "width": width, "multiple": self.multiple}
            steps["pad"] = sides | {"place": place, "fill": self.fill}
        return steps

    def __str__(self) -> str:
        if self.way == "stretch":
            return "stretched"
        if self.way == "unscaled":
            return "unscaled"
        if not self.canvas:
            return "in its own shape"
        place = "centred" if self.place == "center" else "in the corner"
        return place if self.fill is None else f"{place} on {self.fill}"


@dataclass(frozen=True)
class Feeding:
    colour: Colour
    scaling: Scaling
    fitting: Fitting

    @classmethod
    def of(cls, settings: Settings) -> "Feeding":
        model, given = settings.model, settings.preprocess.normalize
        scaling = Scaling(model.range or 1, tuple(given.mean or ()), tuple(given.std or ()))
        return cls(model.color or "rgb", scaling, Fitting.of(settings.preprocess))


_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
COMMON_SCALINGS = (
    Scaling(),
    Scaling(255),
    Scaling(1, (0.5,) * 3, (0.5,) * 3),
    Scaling(1, _IMAGENET_MEAN, _IMAGENET_STD),
    Scaling(255, (0.48235294, 0.45882353, 0.40784314)),  # Caffe's 123, 117 and 104
)
SCALINGS = (
    *COMMON_SCALINGS,
    Scaling(1, (0.49803922,) * 3, (0.50196078,) * 3),  # (x - 127) / 128
    Scaling(1, (0.5,) * 3, (0.50196078,) * 3),  # (x - 127.5) / 128
    Scaling(1, _IMAGENET_MEAN[::-1], _IMAGENET_STD[::-1]),  # left in their order for BGR
    Scaling(255, _IMAGENET_MEAN),
    Scaling(255, (0.5,) * 3),
    Scaling(1, (0.47, 0.447, 0.408), (0.278, 0.274, 0.289)),  # COCO's, as CenterNet has them
)
"""The commonest first."""
