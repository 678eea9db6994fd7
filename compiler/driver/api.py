"""The Python API. Its imports come late, so that the commands start at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from detc.compiler.driver.compiled import Compiled
from detc.compiler.verification.reporting.report import Report
from detc.runtime.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from detc.runtime.inputs import Fit
    from detc.runtime.pictures import Picture


def compile(
    spec: PathLike, model: nn.Module | None = None, *, overrides: Sequence[str] = ()
) -> Compiled:
    """Compiles the `.det` file at `spec`.

    `model` stands in for the spec's `architecture`, `factory` and `weights`, and is never changed.
    `overrides` are written as for `--set`, such as `"export.precision=fp16"`.
    """
    from detc.compiler.driver.job import Job

    return Job(spec, model, overrides).compile()


def verify(
    spec: PathLike,
    model: nn.Module | None = None,
    *,
    compiled: Compiled | PathLike | None = None,
    images: PathLike | Iterable[Picture] | None = None,
    backend: str | None = None,
    annotations: PathLike | None = None,
    predictions: PathLike | None = None,
    fit: Fit = "auto",
    overrides: Sequence[str] = (),
) -> Report:
    """Compares a compiled model with the original, on a folder or a list of pictures.

    Without `compiled` the spec is compiled first. Without `images`, its `verify` block names them.
    COCO `annotations` add AP. Saved `predictions`, as COCO results, check the spec itself.
    `fit` is as for a `Detector`, for pictures of another size.
    """
    from detc.compiler.driver.job import Job

    job = Job(spec, model, overrides)
    return job.verify(compiled, job.dataset(images, annotations, predictions, fit), backend)
