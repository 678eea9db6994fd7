"""Reads videos, through PyAV."""

import itertools
import math
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from detc.runtime.errors import DetcError, UnreadablePicture, first_line
from detc.runtime.model.metadata import InputFormat
from detc.runtime.pictures import formats
from detc.runtime.pictures.lengths import Extent
from detc.runtime.pictures.loading import Pixels
from detc.runtime.system.libraries import require

_FORMATS = {1: "gray", 3: "rgb24", 4: "rgba"}
_PYAVS_NAMES = {"nv12": "nv12", "i420": "yuv420p", "yuyv": "yuyv422"}
_NEAREST_IN_PYAV = {"nv21": "nv12", "uyvy": "yuyv"}
_MATRICES, _LEVELS = {"bt601": "ITU601", "bt709": "ITU709"}, {"limited": "MPEG", "full": "JPEG"}
USUAL_RATE = 25


@dataclass(frozen=True)
class Frame:
    pixels: Pixels
    """A picture, or a frame in the model's own format."""
    number: int
    seconds: float
    total: int | None
    """How many frames the file says that it has."""
    pixel_shape: Fraction = Fraction(1)
    """A pixel's width over its height, on a screen."""


def require_channels(source: object, channels: int) -> None:
    if channels not in _FORMATS:
        raise UnreadablePicture(source, f"the model wants {channels} channels, which no video has")


def read_frames(path: Path, wanted: InputFormat) -> Iterator[Frame]:
    """Upright. At any damage it raises, after all the frames before that."""
    av, last = require("av"), None
    require_channels(path, wanted.channels)
    try:
        with path.open("rb") as file, av.open(file, "r", metadata_errors="replace") as container:
            for last in frames_of(container, wanted):
                yield last
    except (av.FFmpegError, OSError, DetcError) as error:
        reason = first_line(getattr(error, "strerror", None) or error)
        if last is not None:
            reason = f"it is damaged after frame {last.number}, at {last.seconds:.2f} s: {reason}"
        raise UnreadablePicture(path, reason) from error


def frames_of(
    container: Any, wanted: InputFormat, *, is_live: bool = False, longest_silence: float = math.inf
) -> Iterator[Frame]:
    """A live stream loses packets, so there damage only costs frames."""
    if not container.streams.video:
        raise DetcError("it holds no video")
    stream, start, extent = container.streams.video[0], None, Extent(container)
    if stream.codec_context is None:
        raise DetcError("FFmpeg has no decoder for its codec: convert it to H.264")
    packets = extent.packets(longest_silence)
    rate = stream.average_rate or USUAL_RATE
    converter = require("av").video.reformatter.VideoReformatter()  # it keeps its tables
    for number, frame in enumerate(_sound_frames(stream, packets, is_live)):
        seconds = float(number / rate) if frame.time is None else frame.time
        start = seconds if start is None else start
        pixels = _converted(frame, converter, wanted)
        upright, pixel_shape = _as_displayed(
            frame, pixels, stream.sample_aspect_ratio or Fraction(1)
        )
        yield Frame(upright, number, round(seconds - start, 6), stream.frames or None, pixel_shape)
    if start is None:
        raise DetcError("it has no frame")
    if not is_live:
        extent.require_whole(frames=number + 1)


def _converted(frame: Any, converter: Any, wanted: InputFormat) -> Pixels:
    """A YUV model gets the decoder's planes, unless they must be turned or resized first."""
    size, is_upright = (frame.height, frame.width), "DISPLAYMATRIX" not in frame.side_data
    if not (wanted.is_yuv and is_upright and wanted.takes(size)) or size[0] % 2 or size[1] % 2:
        return np.atleast_3d(
            converter.reformat(frame, format=_FORMATS[wanted.channels]).to_ndarray()
        )
    given = _NEAREST_IN_PYAV.get(wanted.format, wanted.format)
    planes = converter.reformat(
        frame,
        format=_PYAVS_NAMES[given],
        dst_colorspace=_MATRICES[wanted.matrix],
        dst_color_range=_LEVELS[wanted.levels],
    )
    return formats.rearranged(planes.to_ndarray(), given, wanted)


def _as_displayed(frame: Any, pixels: Pixels, pixel_shape: Fraction) -> tuple[Pixels, Fraction]:
    """By its display matrix, which may mirror it as well as turn it."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels, pixel_shape
    (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[
        :2, :2
    ]
    across, down = x_to_x, y_to_y
    if abs(x_to_y) > abs(x_to_x):
        pixels, pixel_shape, across, down = pixels.swapaxes(0, 1), 1 / pixel_shape, y_to_x, x_to_y
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1], pixel_shape


def _sound_frames(stream: Any, packets: Iterator[Any], is_live: bool) -> Iterator[Any]:
    """A decoder would paint over damage and go on, and it holds the last sound frames back.

    A recording may start between key frames. What comes before its first is no damage.
    """
    av, has_begun = require("av"), False
    stream.codec_context.options = {"err_detect": "explode"}
    try:
        for packet in itertools.dropwhile(
            lambda packet: packet.size and not packet.is_keyframe, packets
        ):
            for frame in _decoded(packet, is_strict=has_begun and not is_live):
                has_begun = True
                yield frame
    except av.FFmpegError:
        yield from (frame for frame in stream.decode() if not frame.is_corrupt)
        raise


def _decoded(packet: Any, *, is_strict: bool) -> Iterator[Any]:
    with nullcontext() if is_strict else suppress(require("av").InvalidDataError):
        for frame in packet.decode():
            if not frame.is_corrupt:
                yield frame
            elif is_strict:
                raise DetcError("a frame is corrupt")
