"""The Python API. A spec is read before torch is imported, so its errors come at once."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from detc.compiler.compiled import Compiled
from detc.compiler.verification.report import Report
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.errors import DetcError, DetcWarning
from detc.runtime.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from detc.compiler.planning.plan import Plan
    from detc.compiler.verification.datasets import Material
    from detc.runtime.pictures import Picture
    from detc.runtime.stored import StoredModel


def compile(
    spec: PathLike, model: nn.Module | None = None, *, overrides: Sequence[str] = ()
) -> Compiled:
    """Compiles the `.det` file at `spec`.

    `model` stands in for the spec's `architecture`, `factory` and `weights`, and is never changed.
    `overrides` are written as for `--set`, such as `"export.precision=fp16"`.
    """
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
    overrides: Sequence[str] = (),
) -> Report:
    """Compares a compiled model with torchvision, on a folder or a list of pictures.

    Without `compiled` the spec is compiled first. Without `images`, its `verify` block names them.
    COCO `annotations` add AP. Saved `predictions`, as COCO results, check the spec itself.
    """
    job = Job(spec, model, overrides)
    return job.verify(compiled, job.material(images, annotations, predictions), backend)


def _warn(warning: Diagnostic) -> None:
    warnings.warn(warning.body, DetcWarning, stacklevel=5)


class Job:
    """One spec on its way through the compiler, so that a model is loaded just once."""

    def __init__(
        self,
        path: PathLike,
        model: nn.Module | None = None,
        overrides: Sequence[str] = (),
        warn: Callable[[Diagnostic], None] = _warn,
    ) -> None:
        from detc.compiler.spec.reading import read_spec

        overrides = [overrides] if isinstance(overrides, str) else overrides
        self.spec = read_spec(path, overrides, live=model is not None)
        self._model, self._warn = model, warn
        self._plan: Plan | None = None

    def files(self) -> list[object]:
        from detc.compiler.spec import references

        return references.files(self.spec)

    def plan(self) -> Plan:
        if self._plan is None:
            from detc.compiler.loading.environment import require_torch

            require_torch()
            from detc.compiler.pipeline import make_plan

            self._plan = make_plan(self.spec, self._model)
            for warning in self._plan.warnings:
                self._warn(warning)
        return self._plan

    def compile(self) -> Compiled:
        plan = self.plan()
        from detc.compiler.pipeline import compile_plan

        return compile_plan(plan)

    def material(
        self,
        images: PathLike | Iterable[Picture] | None,
        annotations: PathLike | None = None,
        predictions: PathLike | None = None,
    ) -> Material:
        """Read before the long work, so that a bad file is found at once."""
        from detc.compiler.verification.datasets import Annotations, Material, Predictions

        return Material(
            self._pictures(images),
            None if annotations is None else Annotations(annotations),
            None if predictions is None else Predictions(predictions),
        )

    def _pictures(self, images: PathLike | Iterable[Picture] | None) -> list[Picture]:
        from detc.runtime.pictures import find_pictures

        if isinstance(images, str | os.PathLike):
            return list(find_pictures([images]))
        if images is not None:
            return list(images)
        if self.spec["verify.images"] is None:
            hint = 'pass `--images FOLDER`, or add `verify { images = "folder" }`'
            raise self.spec.error("verify", "verifying needs pictures", hint)
        try:
            return list(find_pictures([self.spec.path("verify.images")]))
        except DetcError as error:
            raise self.spec.error("verify.images", str(error)) from None

    def verify(
        self, compiled: Compiled | PathLike | None, material: Material, backend: str | None
    ) -> Report:
        model = _stored(self.compile() if compiled is None else compiled)
        plan = self.plan()
        from detc.compiler.verification.verifier import verify_model

        return verify_model(plan, model, material, backend)


def _stored(compiled: Compiled | PathLike) -> StoredModel:
    from detc.runtime.stored import from_proto, read_model

    return from_proto(compiled.proto) if isinstance(compiled, Compiled) else read_model(compiled)
