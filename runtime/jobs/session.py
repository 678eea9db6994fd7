"""A model on its runner: one batch at a time in each lane, from any thread."""

import ctypes
import os
import threading
import weakref
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from detc.runtime.model.backends import device_of
from detc.runtime.model.controls import Controls
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Fitted, pack
from detc.runtime.results.detections import Detections, canonical, restore, unpack
from detc.runtime.runners import Runner, choose_backend, open_runner
from detc.runtime.runners.options import Options
from detc.runtime.system.cores import usable_cores


class Session:
    def __init__(
        self, model: StoredModel, backend: str | None = None, options: Options | None = None
    ) -> None:
        options = options or Options()
        self.metadata = model.metadata
        self.backend = choose_backend(model, backend, simulate=options.simulate)
        on_a_cpu = device_of(self.backend) == "cpu"
        self.lanes = min(options.lanes, options.threads or usable_cores()) if on_a_cpu else 1
        self._model, self._options = model, replace(options, live_rows_only=True, lanes=self.lanes)
        self._runner: Runner | None = None
        self._lock = threading.RLock()
        _SESSIONS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A runner cannot travel. The copy starts its own when it is first used."""
        return Session, (self._model, self.backend, self._options)

    def start(self) -> Runner:
        with self._lock:
            self._runner = self._runner or open_runner(self._model, self.backend, self._options)
            return self._runner

    def detect(
        self, batch: list[Fitted], controls: Controls | None = None, *, enlarges_masks: bool = True
    ) -> list[Detections]:
        feeds = pack(batch, self.metadata.input, controls or self.metadata.controls)
        with self._lock if self.lanes == 1 else nullcontext():  # a single lane reuses its buffers
            outputs = canonical(self.start().run(feeds))
            found = [
                unpack(outputs, row, self.metadata, picture.size)
                for row, picture in enumerate(batch)
            ]
        return [
            restore(*pair, enlarges_masks=enlarges_masks) for pair in zip(found, batch, strict=True)
        ]


_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()
_held_for_a_fork = threading.local()


def _before_a_fork() -> None:
    """A child has only the thread that forked, so no other may be inside a runner."""
    _held_for_a_fork.sessions = sorted(_SESSIONS, key=id)
    for session in _held_for_a_fork.sessions:
        session._lock.acquire()


def _in_the_parent() -> None:
    for session in vars(_held_for_a_fork).pop("sessions"):
        session._lock.release()


def _in_the_child() -> None:
    """A runner's own threads are gone. Even freeing it would wait for them, so it is kept."""
    for session in vars(_held_for_a_fork).pop("sessions"):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session._runner))
        session._runner, session._lock = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_a_fork, after_in_parent=_in_the_parent, after_in_child=_in_the_child
    )
