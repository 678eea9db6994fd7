"""A camera's stream by its URL. A reader that falls behind gets the newest frame."""

import re
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from detc.runtime.errors import DetcError, UnreadablePicture, without_secrets
from detc.runtime.model.metadata import InputFormat
from detc.runtime.pictures.connections import SCHEMES, connection, is_a_recording
from detc.runtime.pictures.video import Frame, frames_of, require_channels
from detc.runtime.system import files
from detc.runtime.system.files import PathLike
from detc.runtime.system.libraries import require

_URL = re.compile(r"[A-Za-z][\w+.-]+://")
# In seconds. A camera that restarts may be gone for a minute.
_SILENCE, _PATIENCE, _FIRST_PAUSE, _LONGEST_PAUSE = 10, 90, 0.1, 5
# Frames that come in a burst each get this share of their time, so that a backlog still shrinks.
_SHARE_OF_ITS_TIME, _LONGEST_TURN = 0.8, 1


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(_URL.match(source))


class Stream:
    """Frames are numbered as they arrive, so those that are dropped leave gaps."""

    def __init__(self, url: str, wanted: InputFormat, ca_file: PathLike | None = None) -> None:
        self.name, (scheme, _, rest) = without_secrets(url), url.partition(":")
        if scheme.lower() not in SCHEMES:
            raise UnreadablePicture(self.name, f"detc reads only {', '.join(SCHEMES)}")
        if ca_file and b"CERTIFICATE-----" not in files.read(ca_file):
            raise DetcError(f"{ca_file} holds no certificate in PEM's form")
        require_channels(self.name, wanted.channels)
        self._url, self._wanted = f"{scheme.lower()}:{rest}", wanted
        self._ca_file = None if ca_file is None else str(ca_file)
        self.received = self.dropped = self.reconnections = 0
        self._latest_seconds = 0.0
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._newest: Frame | None = None
        self._ending: BaseException | None = None

    def __iter__(self) -> Iterator[Frame]:
        threading.Thread(target=self._receive, daemon=True).start()
        try:
            while (frame := self._taken()) is not None:
                yield frame
        finally:
            with self._changed:
                self._closed.set()
                self._changed.notify_all()

    def _taken(self) -> Frame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._closed.is_set())
            frame, self._newest = self._newest, None
            self._changed.notify_all()
        if frame is None and self._ending:
            raise self._ending
        return frame

    def _receive(self) -> None:
        try:
            self._keep_connected()
        except Exception as error:
            self._ending = error
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _keep_connected(self) -> None:
        start = heard = time.monotonic()
        pause = _FIRST_PAUSE
        while not self._closed.is_set():
            before, reason, is_recorded = self.received, "it has ended", False
            try:
                with connection(self._url, self._ca_file, _SILENCE) as container:
                    if is_recorded := is_a_recording(container):  # none of its frames is stale
                        return self._pass_on(frames_of(container, self._wanted), is_live=False)
                    self._pass_on(self._live(container, since=time.monotonic() - start))
            except DetcError as error:
                reason = str(error)
                if is_recorded:
                    raise UnreadablePicture(self.name, reason) from None
            if self.received > before:
                heard, pause = time.monotonic(), _FIRST_PAUSE
            elif not self.received or time.monotonic() > heard + _PATIENCE:
                raise UnreadablePicture(self.name, reason)
            self._closed.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    def _live(self, container: Any, since: float) -> Iterator[Frame]:
        """The stream's own clock starts again with each connection."""
        is_again, has_a_clock, first_came = self.received > 0, _has_a_clock(container), None
        since = max(since, self._latest_seconds)  # a burst of frames runs ahead of our clock
        for frame in frames_of(container, self._wanted, is_live=True, longest_silence=_SILENCE):
            self.reconnections += is_again and frame.number == 0
            first_came = first_came or time.monotonic()
            seconds = frame.seconds if has_a_clock else time.monotonic() - first_came
            self._latest_seconds = seconds = round(seconds + since * is_again, 6)
            yield replace(frame, number=self.received, seconds=seconds, total=None)

    def _pass_on(self, frames: Iterator[Frame], *, is_live: bool = True) -> None:
        """A live frame replaces one that has had its turn. HLS sends seconds of them at once."""
        passed_at = 0.0
        for frame in frames:
            with self._changed:
                gap = frame.seconds - self._newest.seconds if self._newest else 0
                turn_ends = passed_at + min(_SHARE_OF_ITS_TIME * gap, _LONGEST_TURN)
                patience = turn_ends - time.monotonic() if is_live else None
                self._changed.wait_for(lambda: not self._newest or self._closed.is_set(), patience)
                if self._closed.is_set():
                    return
                self.received, self.dropped = self.received + 1, self.dropped + bool(self._newest)
                self._newest, passed_at = frame, time.monotonic()
                self._changed.notify_all()


def _has_a_clock(container: Any) -> bool:
    """For MJPEG and bare H.264, FFmpeg makes the times up, at 25 frames a second."""
    has_no_times = container.format.flags & require("av").format.Flags.no_timestamps.value
    return not has_no_times and not container.format.name.endswith("_pipe")
