"""Reads and writes video files, through PyAV."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from detc.runtime import files
from detc.runtime.errors import DetcError, UnreadablePicture, first_line
from detc.runtime.libraries import require
from detc.runtime.pictures import Pixels

_FORMATS = {1: "gray", 3: "rgb24", 4: "rgba"}
_TICK = Fraction(1, 90_000)
_USUAL_RATE = 25
# A file's own length may count a last frame's time on screen, or an edit at its start.
_LATE_SECONDS, _LATE_FRAMES = 0.25, 3


@dataclass(frozen=True)
class Frame:
    pixels: Pixels
    number: int
    seconds: float
    total: int | None
    """How many frames the file says that it has."""


def read_frames(path: Path, channels: int) -> Iterator[Frame]:
    """Upright. At any damage it raises, after all the frames before that."""
    av, last = require("av"), None
    if channels not in _FORMATS:
        raise UnreadablePicture(path, f"the model wants {channels} channels, which no video has")
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            if not container.streams.video:
                raise DetcError("it holds no video")
            for last in _decoded(container, channels):
                yield last
            _require_whole(container, last)
    except (av.FFmpegError, OSError, DetcError) as error:
        reason = first_line(getattr(error, "strerror", None) or error)
        if last is not None:
            reason = f"it is damaged after frame {last.number}, at {last.seconds:.2f} s: {reason}"
        raise UnreadablePicture(path, reason) from error


def _decoded(container: Any, channels: int) -> Iterator[Frame]:
    stream, start = container.streams.video[0], None
    rate = stream.average_rate or _USUAL_RATE
    for number, frame in enumerate(_until_damaged(container, stream)):
        seconds = float(number / rate) if frame.time is None else frame.time
        start = seconds if start is None else start
        pixels = np.atleast_3d(frame.to_ndarray(format=_FORMATS[channels]))
        upright = np.rot90(pixels, round(frame.rotation / 90))
        yield Frame(upright, number, round(seconds - start, 6), stream.frames or None)


def _until_damaged(container: Any, stream: Any) -> Iterator[Any]:
    """A decoder would paint over the damage and go on, and it holds the last sound frames back."""
    stream.codec_context.options = {"err_detect": "explode"}
    try:
        for frame in container.decode(stream):
            if frame.is_corrupt:
                raise DetcError("a frame is corrupt")
            yield frame
    except require("av").InvalidDataError:
        yield from (frame for frame in stream.decode() if not frame.is_corrupt)
        raise


def _require_whole(container: Any, last: Frame | None) -> None:
    if last is None:
        raise DetcError("it has no frame")
    length = _stated_length(container)
    step = last.seconds / max(last.number, 1)
    is_short = last.seconds + max(_LATE_SECONDS, _LATE_FRAMES * step) < length
    if is_short and last.number + 1 != last.total:
        raise DetcError(f"it should last {length:.2f} s")


def _stated_length(container: Any) -> float:
    """Of the video alone, in seconds: the sound may last longer. 0 if the file does not say."""
    stream = container.streams.video[0]
    if stream.duration:
        return float(stream.duration * stream.time_base)
    whole_file = (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0
    if "matroska" not in container.format.name:
        return whole_file
    # Matroska gives the time of the end, and for each track in a tag.
    end = whole_file
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        hours, minutes, seconds = map(float, clock.groups())
        end = hours * 3600 + minutes * 60 + seconds
    return end - float((stream.start_time or 0) * stream.time_base)


@contextmanager
def writing_video(path: Path) -> Iterator[Callable[[Pixels, float], None]]:
    """H.264 in MP4, which ordinary players open. It takes RGB frames, each with its time."""
    av = require("av")
    with files.drafting(path) as draft, ExitStack() as stack:
        options = {"movflags": "faststart"}
        container = stack.enter_context(av.open(f"file:{draft}", "w", "mp4", options))
        stream, last_tick = container.add_stream("libx264", _USUAL_RATE, {"preset": "veryfast"}), -1
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _TICK

        def write(pixels: Pixels, seconds: float) -> None:
            nonlocal last_tick
            odd = [(0, side % 2) for side in pixels.shape[:2]]  # its colour comes in 2x2 blocks
            frame = av.VideoFrame.from_ndarray(np.pad(pixels, [*odd, (0, 0)], "edge"), "rgb24")
            if last_tick < 0:
                stream.height, stream.width = frame.height, frame.width
            last_tick = max(last_tick + 1, round(seconds / _TICK))
            frame.pts, frame.time_base = last_tick, _TICK
            with files.writing(path):
                container.mux(stream.encode(frame))

        yield write
        with files.writing(path):
            container.mux(stream.encode())
