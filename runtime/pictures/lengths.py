"""Whether a video file is as long as it says, since one that is cut short may end quietly."""

import re
from collections.abc import Iterator
from time import monotonic
from typing import Any

from detc.runtime.errors import DetcError

# A file's own length may count a last frame's time on screen, or an edit at its start.
_LATE_SECONDS, _LATE_FRAMES = 0.25, 3


class Extent:
    """How far a file's packets have reached, in seconds on its own clock."""

    def __init__(self, container: Any) -> None:
        self._container, self._video = container, container.streams.video[0]
        self._of_the_video = self._of_any = 0.0

    def packets(self, longest_silence: float) -> Iterator[Any]:
        """The video's own. While sound keeps coming, FFmpeg would wait for them for ever."""
        asked = monotonic()
        for packet in self._container.demux():
            is_video = packet.stream.index == self._video.index
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                end = float((time + (packet.duration or 0)) * packet.time_base)
                self._of_any = max(self._of_any, end)
                self._of_the_video = max(self._of_the_video, end * is_video)
            if is_video:
                yield packet
                asked = monotonic()
            elif monotonic() > asked + longest_silence:
                raise DetcError("its video has stopped")

    def require_whole(self, frames: int) -> None:
        start = float((self._video.start_time or 0) * self._video.time_base)
        stated, reached = self._stated_and_reached(start)
        slack = max(_LATE_SECONDS, _LATE_FRAMES * (self._of_the_video - start) / frames)
        if reached + slack < stated and frames != self._video.frames:
            raise DetcError(f"it should last {stated - start:.2f} s")

    def _stated_and_reached(self, start: float) -> tuple[float, float]:
        """The end of the video, or else of the file: the sound may last longer."""
        video, kinds = self._video, self._container.format.name.split(",")
        if video.duration and {"mov", "avi", "mxf"}.intersection(kinds):
            return start + float(video.duration * video.time_base), self._of_the_video
        clock = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", video.metadata.get("DURATION", ""))
        if clock and "matroska" in kinds:
            hours, minutes, seconds = map(float, clock.groups())
            return hours * 3600 + minutes * 60 + seconds, self._of_the_video
        if {"matroska", "flv", "asf"}.intersection(kinds):
            return (self._container.duration or 0) / 1e6, self._of_any
        return 0, 0  # the others record none, and FFmpeg's is a guess
