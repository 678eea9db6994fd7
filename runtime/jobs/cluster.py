"""Spreads a folder's work over the actors of a Ray cluster."""

import logging
import math
import os
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from detc.runtime.errors import DetcError, first_line
from detc.runtime.jobs.folders import Outcome, Work
from detc.runtime.model.backends import device_of
from detc.runtime.system.libraries import require
from detc.runtime.system.progress import announce

# What an actor takes at once, and so what is done again if it dies.
_BATCHES_PER_TASK = 8
_MOST_DEATHS = 2


class _Attempts:
    """Outlives the workers, and counts what they began and never finished."""

    def __init__(self) -> None:
        self._begun: Counter[object] = Counter()

    def begin(self, key: object) -> int:
        self._begun[key] += 1
        return self._begun[key]

    def finish(self, key: object) -> None:
        del self._begun[key]


class _Actor:
    def __init__(self, reference: bytes, attempts: Any) -> None:
        self._ray, self._attempts = require("ray"), attempts
        self._work: Work = self._ray.get(pickle.loads(reference))

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        paths = tuple(Path(os.fsdecode(path)) for path in batch["path"])
        is_again = self._ray.get(self._attempts.begin.remote(paths)) > 1
        outcomes = list(map(self._alone, paths)) if is_again else self._work.by_file(paths)
        self._attempts.finish.remote(paths)
        return {"outcome": list(map(pickle.dumps, outcomes))}

    def _alone(self, path: Path) -> list[Outcome]:
        """After a worker has died, so that the picture that killed it can be told from the rest."""
        if self._ray.get(self._attempts.begin.remote(path)) > _MOST_DEATHS:
            return [Outcome(path, "it kills each worker that tries it, perhaps for lack of memory")]
        outcomes = list(self._work([path]))
        self._ray.get(self._attempts.finish.remote(path))
        return outcomes


def spread(work: Work, paths: Sequence[Path], address: str | None) -> Iterator[Outcome]:
    """What `work(paths)` gives. Every node must see the files at the same absolute paths."""
    announce("Starting Ray")
    with _connected(address) as ray:
        size = work.session.metadata.input.batch * _BATCHES_PER_TASK
        tasks = math.ceil(len(paths) / size)
        resource = "GPU" if device_of(work.session.backend) == "gpu" else "CPU"
        if not (available := int(ray.cluster_resources().get(resource, 0))):
            raise DetcError(f"the Ray cluster has no {resource} to run the model on")
        items = [{"path": os.fsencode(path.absolute())} for path in paths]
        attempts = ray.remote(num_cpus=0)(_Attempts).remote()
        results = ray.data.from_items(items, override_num_blocks=tasks).map_batches(
            _Actor,
            # Pickling the reference pins the model, for any actor that has to start again.
            fn_constructor_args=(ray.cloudpickle.dumps(ray.put(work)), attempts),
            batch_size=size,
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(available, tasks)),
            **{f"num_{resource.lower()}s": 1},
        )
        for path, row in zip(paths, results.iter_rows(), strict=True):
            pages: list[Outcome] = pickle.loads(row["outcome"])
            yield from (replace(outcome, path=path) for outcome in pages)


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    ray, data = require("ray"), require("ray.data")
    ours = not ray.is_initialized()
    try:
        if ours:
            ray.init(
                address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False
            )
        context = data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        yield ray
    except (ray.exceptions.RayError, ConnectionError) as error:
        cause = getattr(error, "cause", None) or error
        raise DetcError(f"Ray failed: {first_line(cause)}") from error
    finally:
        if ours:
            ray.shutdown()
