"""A model on its runner: one batch at a time, from any thread."""

import threading
from typing import Any

from detc.runtime.detections import Detections, canonical, restore, unpack
from detc.runtime.inputs import Fitted, pack
from detc.runtime.runners import Runner, choose_backend, open_runner
from detc.runtime.stored import StoredModel


class Session:
    def __init__(self, model: StoredModel, backend: str | None = None, threads: int = 0) -> None:
        self.metadata, self.backend = model.metadata, choose_backend(model, backend)
        self._model, self._threads = model, threads
        self._runner: Runner | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A runner cannot travel. The copy starts its own when it is first used."""
        return Session, (self._model, self.backend, self._threads)

    def start(self) -> Runner:
        with self._lock:
            self._runner = self._runner or open_runner(self._model, self.backend, self._threads)
            return self._runner

    def detect(self, batch: list[Fitted]) -> list[Detections]:
        feeds = pack(batch, self.metadata.input)
        with self._lock:  # a runner reuses its buffers
            outputs = canonical(self.start().run(feeds))
            found = [
                unpack(outputs, row, self.metadata, picture.pixels.shape[:2])
                for row, picture in enumerate(batch)
            ]
        return list(map(restore, found, batch))
