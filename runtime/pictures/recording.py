"""Writes videos as H.264 in MP4, which ordinary players open."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from detc.runtime.pictures.loading import Pixels
from detc.runtime.pictures.signatures import VIDEO_TAGS
from detc.runtime.pictures.video import USUAL_RATE
from detc.runtime.system import files
from detc.runtime.system.libraries import require

_TICK = Fraction(1, 90_000)
_BT709 = _LIMITED = 1
_AT_ONCE = {"movflags": "faststart"}
# Each fragment plays without the rest, so a file that is cut off loses only its last second.
_IN_FRAGMENTS = {"movflags": "delay_moov", "frag_duration": "1000000", "flush_packets": "1"}


@contextmanager
def writing_video(
    path: Path, pixel_shape: Fraction = Fraction(1), *, is_live: bool = False
) -> Iterator[Callable[[Pixels, float], None]]:
    """It takes RGB frames, each with its time. A live one grows in place, and is always kept."""
    av, last_tick = require("av"), -1

    def write(pixels: Pixels, seconds: float) -> None:
        nonlocal last_tick
        odd = [(0, side % 2) for side in pixels.shape[:2]]  # its colour comes in 2x2 blocks
        frame = av.VideoFrame.from_ndarray(np.pad(pixels, [*odd, (0, 0)], "edge"), "rgb24")
        frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
        if last_tick < 0:
            stream.height, stream.width = frame.height, frame.width
        last_tick = max(last_tick + 1, round(seconds / _TICK))
        frame.pts, frame.time_base = last_tick, _TICK
        with files.writing(path):
            container.mux(stream.encode(frame))

    with ExitStack() as stack:
        target = path if is_live else stack.enter_context(files.drafting(path))
        stack.enter_context(files.writing(path))
        options = _IN_FRAGMENTS if is_live else _AT_ONCE
        container = stack.enter_context(av.open(f"file:{target}", "w", "mp4", dict(options)))
        container.metadata.update(VIDEO_TAGS)
        stream = _h264(container, pixel_shape, is_live)
        yield write
        container.mux(stream.encode())


def _h264(container: Any, pixel_shape: Fraction, is_live: bool) -> Any:
    options = {"preset": "veryfast"} | ({"tune": "zerolatency"} if is_live else {})
    stream = container.add_stream("libx264", USUAL_RATE, options)
    codec = stream.codec_context
    stream.pix_fmt, codec.time_base = "yuv420p", _TICK
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
    codec.color_range, codec.sample_aspect_ratio = _LIMITED, pixel_shape
    return stream
