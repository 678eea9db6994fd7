"""The Python API. Its imports come late, so that the commands start at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from detc.compiler.driver.compiled import Compiled
from detc.compiler.verification.reporting.report import Report
from detc.runtime.system.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from detc.runtime.pictures.inputs import Fit
    from detc.runtime.pictures.loading import Picture, Pixels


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
    reference: str | Callable[[Pixels], Any] | None = None,
    baseline: PathLike | None = None,
    simulate: bool = False,
) -> Report:
    """Compares a compiled model with the original, on a folder or a list of pictures.

    Without `compiled` the spec is compiled first. Without `images`, its `verify` block names them.
    `annotations`, a COCO file or a folder of YOLO labels, add AP, and a `baseline` is another
    compiled model whose AP must be kept. Saved `predictions`, as COCO results, check the spec
    itself. So does a `reference`: your function from an RGB array to boxes, scores and labels.
    `fit`, for pictures of another size, and `simulate` are as for a `Detector`.
    """
    from detc.compiler.driver.evidence import Evidence, gather
    from detc.compiler.driver.job import Job
    from detc.runtime.runners.options import Options

    overrides = [overrides] if isinstance(overrides, str) else overrides
    if isinstance(reference, str):
        overrides, reference = [*overrides, f"verify.reference={reference}"], None
    job = Job(spec, model, overrides)
    given = Evidence(images, annotations, predictions, fit, baseline, reference)
    return job.verify(
        compiled, gather(job.spec, given), backend, options=Options(simulate=simulate)
    )
