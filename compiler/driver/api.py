"""The Python API. Its imports come late, so that the commands start at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from detc.compiler.driver.arguments import listed_images, listed_overrides
from detc.compiler.driver.compiled import Compiled, Origin
from detc.compiler.verification.reporting.report import Report
from detc.grammar.source import Source
from detc.runtime.system import files
from detc.runtime.system.calls import PATH, WrongArgument, called_as, require_type
from detc.runtime.system.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from detc.runtime.pictures.inputs import Fit
    from detc.runtime.pictures.loading import Picture, Pixels

_A_SPEC = "a `.det` file's path (for a model alone, there is `export(model, images)`)"


@called_as('compile("model.det", model, overrides=["export.precision=fp16"])')
def compile(
    spec: PathLike, model: nn.Module | None = None, *, overrides: Sequence[str] = ()
) -> Compiled:
    """Compiles the `.det` file at `spec`.

    `model` stands in for the spec's `architecture`, `factory` and `weights`, and is never changed.
    `overrides` are written as for `--set`, such as `"export.precision=fp16"`.
    """
    from detc.compiler.driver.job import Job

    require_type("spec", spec, PATH, _A_SPEC)
    return Job(spec, model, listed_overrides(overrides)).compile()


@called_as('verify("model.det", compiled=compiled, images="photos")')
def verify(
    spec: PathLike | Compiled,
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
    A `Compiled` knows its model and its overrides, and may also stand in for the spec.
    `annotations`, a COCO file or a folder of YOLO labels, add AP, and a `baseline` is another
    compiled model whose AP must be kept. Saved `predictions`, as COCO results, check the spec
    itself. So does a `reference`: your function from an RGB array to boxes, scores and labels.
    `fit`, for pictures of another size, and `simulate` are as for a `Detector`.
    """
    from detc.compiler.driver.evidence import Evidence, gather
    from detc.compiler.driver.job import Job
    from detc.runtime.runners.options import Options

    require_type("compiled", compiled, (*PATH, Compiled, type(None)), "a path or a `Compiled`")
    require_type("backend", backend, str | None, "a name")
    require_type("reference", reference, (str, Callable, type(None)), "a function")
    paths = {"annotations": annotations, "predictions": predictions, "baseline": baseline}
    for name, path in paths.items():
        require_type(name, path, (*PATH, type(None)), "a path")
    origin = _origin_for(spec, compiled)
    overrides = [*origin.overrides, *listed_overrides(overrides)]
    own_code = reference or origin.reference
    if isinstance(own_code, str):
        overrides, own_code = [*overrides, f"verify.reference={own_code}"], None
    job = Job(origin.spec, origin.model if model is None else model, overrides)
    pictures = None if images is None else listed_images(images)
    given = Evidence(pictures, annotations, predictions, fit, baseline, own_code)
    compiled = spec if compiled is None and isinstance(spec, Compiled) else compiled
    return job.verify(
        compiled, gather(job.spec, given), backend, options=Options(simulate=simulate)
    )


def _origin_for(spec: PathLike | Compiled, compiled: Compiled | PathLike | None) -> Origin:
    if isinstance(spec, Compiled):
        if spec._origin is None:
            raise WrongArgument("this `Compiled` has left its model behind, so name its spec")
        return spec._origin
    require_type("spec", spec, PATH, _A_SPEC)
    origin = compiled._origin if isinstance(compiled, Compiled) else None
    is_its_own = (
        origin
        and not isinstance(origin.spec, Source)
        and files.real(origin.spec) == files.real(spec)
    )
    return origin if origin and is_its_own else Origin(spec, None, ())
