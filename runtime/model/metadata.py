"""What a compiled model says about itself, so that running it needs no other file."""

import json
from typing import Literal

from pydantic import BaseModel, ConfigDict

from detc.runtime.errors import DetcError
from detc.runtime.model.backends import Device, device_of
from detc.runtime.model.carried import Carried, Stage
from detc.runtime.model.migrations import migrated

KEY = "detc"
"""The entry of an ONNX file's `metadata_props` that holds the JSON."""

FORMAT = 3
"""It rises whenever a field or its meaning changes, with a migration from the one before."""

FixedFit = Literal["letterbox", "stretch"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class InputFormat(_Record):
    batch: int
    channels: int
    height: int
    width: int
    any_size: bool
    dtype: Literal["uint8", "float32"]
    white: int
    layout: Literal["nhwc", "nchw"]
    color: Literal["rgb", "bgr"]
    format: Literal["pixels", "nv12", "nv21", "i420", "yuyv", "uyvy", "rgba", "bgra"] = "pixels"
    matrix: Literal["bt601", "bt709"] = "bt601"
    levels: Literal["limited", "full"] = "limited"

    @property
    def is_yuv(self) -> bool:
        return self.format not in ("pixels", "rgba", "bgra")

    @property
    def shape(self) -> tuple[int, ...]:
        if self.format in ("nv12", "nv21", "i420"):
            return (self.batch, self.height * 3 // 2, self.width)
        if self.format != "pixels":
            return (self.batch, self.height, self.width, 2 if self.is_yuv else 4)
        if self.layout == "nhwc":
            return (self.batch, self.height, self.width, self.channels)
        return (self.batch, self.channels, self.height, self.width)

    def takes(self, size: tuple[int, int]) -> bool:
        """Whether a picture of this height and width goes in as it is."""
        is_inside = size[0] <= self.height and size[1] <= self.width
        return size == (self.height, self.width) or (self.any_size and is_inside)

    @property
    def channel_order(self) -> list[int]:
        """Takes the input's channels to the model's, and back: blue and red swap, others stay."""
        order = list(range(self.channels))
        return [2, 1, 0, *order[3:]] if self.color == "bgr" else order


class Region(_Record):
    top: int
    left: int
    height: int
    width: int


class MaskFormat(_Record):
    form: Literal["box", "image"]
    threshold: float | None


class TensorFormat(_Record):
    name: str
    dtype: str
    shape: tuple[int, ...]


class Cuts(_Record):
    """The tensors at which the graph comes apart into `before`, `network` and `after`."""

    canvas: tuple[str, ...]
    """From `before` to `network`."""
    results: tuple[str, ...]
    """From `network` to `after`."""
    passed_on: tuple[str, ...]
    """From `before` to `after`, such as a picture's size."""


class Metadata(_Record):
    format: int = FORMAT
    first_format: int = FORMAT
    """That in which it was compiled, and so that of its digests."""
    spec: str
    """The resolved spec, as `.det` text with file names in place of paths."""
    class_names: tuple[str, ...]
    weights_sha256: str
    versions: dict[str, str]
    target: str
    target_version: str | None
    backend: str | None
    """The one that it was written for. None if it is portable."""
    chip: str | None
    precision: str
    outputs: Literal["default", "packed", "deepstream"]
    input: InputFormat
    crop: Region | None
    masks: MaskFormat | None
    bounds: dict[str, int]
    """The static bounds, by their keys in the spec."""
    input_tensors: tuple[TensorFormat, ...]
    output_tensors: tuple[TensorFormat, ...]
    """An engine cannot be asked for these without a GPU."""
    fit: FixedFit
    """What keeps a picture of another size as this model saw them in training."""
    threshold: float
    """No score is this low or lower, unless it is 0."""
    first_label: int
    """1 where label 0 is the background."""
    traits: dict[str, str]
    """What else shaped the graph, as digests or short texts, for `verify` to compare."""
    prequantised: bool
    """Whether its layers below fp32 are those that the network's file came with."""
    controls: dict[str, tuple[float, ...]]
    """Each adjustable input, with the spec's values for one picture."""
    allows_tf32: bool
    """Whether its network and its head have no fp32 product, which TF32 would round."""
    has_keypoint_scores: bool
    """False if it gives no keypoints, or its network only their places."""
    fits_within: tuple[int, int] | None
    """The size that it scales a frame to fit in, if that is how it resizes."""
    rounds_to_bytes: bool
    """Whether its network sees only 8 bits of a pixel."""
    stages: tuple[Stage, ...]
    carried: tuple[Carried, ...]
    parts: Cuts | None
    """None unless the detector is one network."""

    @property
    def device(self) -> Device | None:
        return device_of(self.backend)

    @property
    def pastes_masks(self) -> bool:
        return self.masks is not None and self.masks.form == "image"

    def gives(self, tensor: str) -> bool:
        return any(output.name == tensor for output in self.output_tensors)

    def name_of(self, label: int) -> str:
        """A network that chooses its own labels may know more classes than the spec named."""
        return self.class_names[label] if 0 <= label < len(self.class_names) else str(label)


def parse_metadata(text: str | bytes | None, origin: str) -> Metadata:
    if text is None:
        raise DetcError(f"{origin} was not made by `detc compile`: it has no detc metadata")
    try:
        fields = json.loads(text)
        if fields["format"] > FORMAT:
            raise DetcError(
                f"{origin} has format {fields['format']}, and this detc reads up to {FORMAT}: "
                "upgrade detc"
            )
        return Metadata.model_validate(migrated(fields))
    except (ValueError, LookupError, TypeError) as error:
        raise DetcError(f"the metadata of {origin} is damaged: compile it again") from error
