"""The `input` and `preprocess` blocks."""

from typing import Annotated, Literal

from annotated_types import Len

from detc.compiler.spec.schema.sections import (
    BY_CONTRACT,
    Block,
    Pairs,
    Removable,
    override,
    part,
    setting,
)
from detc.compiler.spec.values import (
    AnyCase,
    Between,
    Color,
    Expect,
    Numbers,
    Offset,
    Positives,
    Side,
)

_Sides = Annotated[list[Side], Len(2, 2), Expect("a height and a width: [640, 640]")]
_Filter = Annotated[
    Literal["linear", "opencv", "area", "antialias", "bicubic", "pillow", "owlv2"], AnyCase
]
_Format = Literal["pixels", "nv12", "nv21", "i420", "yuyv", "uyvy", "rgba", "bgra"]
_TO_THE_EDGE = "to the frame's edge"


class Input(Block):
    alternatives = (("height", "width"), ("max_height", "max_width"))

    height: Side | None = setting("The frame's height.")
    width: Side | None = setting("The frame's width.")
    max_height: Side | None = setting(
        "In place of `height`: pictures may be of [any size](cameras.md#frames-of-any-size) up "
        "to this. One size is faster."
    )
    max_width: Side | None = setting("In place of `width`, with `max_height`.")
    batch: Annotated[int, Between(1, 256)] = setting("The pictures in each run.", 1)
    channels: Annotated[int, Between(1, 256)] = setting("The values in each pixel.", 3)
    dtype: Annotated[Literal["uint8", "float32"], AnyCase] = setting("The pixels' type.", "uint8")
    range: Literal[1, 255] | None = setting("A float input's white.", unset="`1`")
    layout: Annotated[Literal["nhwc", "nchw"], AnyCase] = setting("The order of the axes.", "nhwc")
    color: Color = setting("The order of your frames' channels. OpenCV gives `bgr`.", "rgb")
    format: Annotated[_Format, AnyCase] = setting(
        "[A decoder's own frames](cameras.md#decoders-formats), in place of plain pixels.", "pixels"
    )
    matrix: Annotated[Literal["bt601", "bt709"], AnyCase] = setting(
        "From YUV to RGB. OpenCV uses `bt601`, and most HD video is `bt709`.", "bt601"
    )
    levels: Annotated[Literal["limited", "full"], AnyCase] = setting(
        "Whether YUV's black and white are 16 and 235, or 0 and 255.", "limited"
    )


class Crop(Removable):
    top: Offset | None = setting("The first row.", unset="`0`")
    left: Offset | None = setting("The first column.", unset="`0`")
    height: Side | None = setting("How many rows.", unset=_TO_THE_EDGE)
    width: Side | None = setting("How many columns.", unset=_TO_THE_EDGE)


class Normalize(Removable):
    mean: Numbers | None = override("What is subtracted from each channel.")
    std: Positives | None = override("What each channel is then divided by.")

    @property
    def statistics(self) -> dict[str, list[float]]:
        """Those that are set, by name."""
        return {name: given for name, given in (("mean", self.mean), ("std", self.std)) if given}


class Resize(Removable):
    alternatives = (("min", "max"), ("height", "width"), ("fit",))

    min: Side | None = override("The shorter side, unless the longer would pass `max`.")
    max: Annotated[int, Between(1, 1_000_000)] | None = override("The most for the longer side.")
    height: Side | None = override("In place of `min` and `max`: stretch to this height.")
    width: Side | None = override("And to this width.")
    fit: _Sides | None = setting("In place of those: as large as fits, keeping the shape.")
    round: Annotated[Literal["down", "nearest", "detr"], AnyCase] | None = setting(
        "How the sides become whole. `detr` is transformers' rule for `min` and `max`.",
        unset="the model's own, or `down`",
    )
    multiple: Side | None = override("Then cuts each side down to a multiple of this.")
    filter: _Filter | None = setting(
        "[Whose resize](describing.md#filters) to reproduce.",
        unset="the model's own, or `linear`",
    )


class Pad(Removable):
    alternatives = (("multiple",), ("height", "width"))

    multiple: Side | None = override("Pads each side to a multiple of this.")
    height: Side | None = setting("In place of `multiple`: the canvas's height.")
    width: Side | None = setting("The canvas's width.")
    place: Annotated[Literal["corner", "center"], AnyCase] | None = setting(
        "For described models: where the picture lies. `center` puts an odd pixel below or to the "
        "right.",
        unset="`corner`",
    )
    fill: Annotated[int, Between(0, 255)] | None = setting(
        "For described models: the padding's pixel value, such as 114. It is normalised like any "
        "pixel. Without it, the network sees zeros there.",
        unset="none",
    )


class Preprocess(Block):
    crop: Annotated[Crop, BY_CONTRACT] = part(
        Crop,
        "Runs the model on this part, and moves the results into the whole frame. Not with "
        "`max_height`.",
    )
    normalize: Normalize = part(
        Normalize,
        "Its values are in RGB order on a scale of 0 to 1, whatever `color` and `range` say.",
    )
    resize: Resize = part(Resize, "Scales the picture.")
    pad: Pad = part(Pad, "Fills the picture up to the canvas, by default below and to the right.")

    @property
    def works_on_pixels(self) -> bool:
        """Whether `resize` or `pad` needs the raw pixels, so that `normalize` comes last."""
        return self.resize.filter not in (None, "linear") or self.pad.fill is not None

    def ordered(self) -> Pairs:
        late = (("resize", "normalize"), ("pad", "normalize"))
        normalizing = late if self.works_on_pixels else (("normalize", "pad"),)
        return (("crop", "resize"), ("crop", "pad"), *normalizing, ("resize", "pad"))
