"""The config and the image processor that optimum saves beside an ONNX file."""

from typing import Any

from pydantic import BaseModel, PositiveFloat
from typing_extensions import TypedDict


class Labels(BaseModel):
    id2label: dict[int, str] = {}


class _Size(TypedDict):
    height: int
    width: int


class Processor(BaseModel):
    """With the attributes of transformers' own, which need not be installed."""

    image_processor_type: str = ""
    feature_extractor_type: str = ""
    do_resize: bool = True
    size: dict[str, int | None] | int
    max_size: int = 1333
    resample: int = 2
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_normalize: bool = True
    image_mean: list[float] | float = [0.485, 0.456, 0.406]
    image_std: list[PositiveFloat] | PositiveFloat = [0.229, 0.224, 0.225]
    do_pad: bool | None = False
    pad_size: _Size | None = None

    @property
    def class_name(self) -> str:
        former = self.feature_extractor_type.replace("FeatureExtractor", "ImageProcessor")
        return (self.image_processor_type or former).removesuffix("Fast")

    def with_named_sides(self) -> "Processor":
        """Early releases saved the shorter side as a bare number."""
        sides: Any = self.size
        if isinstance(sides, int):
            sides = {"shortest_edge": sides, "longest_edge": self.max_size}
        return self.model_copy(update={"size": {key: n for key, n in sides.items() if n}})
