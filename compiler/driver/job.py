"""One spec on its way through the compiler. It is read before torch is imported."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from detc.compiler.common.quiet import quiet
from detc.compiler.driver.checking import read_spec
from detc.compiler.driver.compiled import Compiled, Origin
from detc.compiler.frontends.catalog import translate
from detc.compiler.frontends.interface import Translation
from detc.compiler.frontends.shared.drafts import spelled_out
from detc.compiler.frontends.stages.rules import stages_of
from detc.compiler.spec import resources
from detc.compiler.spec.cautions import cautions
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.grammar.source import Source
from detc.runtime.errors import DetcError, DetcWarning
from detc.runtime.system.files import PathLike

if TYPE_CHECKING:
    from detc.compiler.verification.data.dataset import Dataset
    from detc.compiler.verification.reporting.report import Report
    from detc.runtime.runners.options import Options


_DIGITS_SHOWN = 12


def _warn(warning: Diagnostic) -> None:
    warnings.warn(warning.body, DetcWarning, stacklevel=7)  # the caller of `compile` or `verify`


class Job:
    """The model is loaded just once, however many things are asked of it."""

    def __init__(
        self,
        path: PathLike | Source,
        model: object | None = None,
        overrides: Sequence[str] = (),
        warn: Callable[[Diagnostic], None] = _warn,
    ) -> None:
        overrides = [overrides] if isinstance(overrides, str) else overrides
        self.spec = read_spec(path, overrides, live=model is not None)
        self._path, self._overrides, self._model, self._warn = path, overrides, model, warn
        self._base: Job | None = None

    def variant(self, *overrides: str) -> Job:
        """With more settings changed. What one of the two exports, the other need not."""
        job = Job(self._path, self._model, [*self._overrides, *overrides], self._warn)
        job._base = self._base or self
        return job

    def files(self) -> list[Path]:
        """Those that no output may replace."""
        from detc.runtime.model.stored import external_files

        found = [file for spec in self.specs for file in resources.files(spec)]
        for network in filter(None, map(resources.onnx_file, self.specs)):
            with suppress(DetcError):  # loading it will say so, with its place
                found += external_files(network)
        return found

    @cached_property
    def specs(self) -> list[Spec]:
        """Its own, and then its stages'."""
        return [self.spec, *stages_of(self.spec).values()]

    @cached_property
    def translation(self) -> Translation:
        with quiet():
            translation = translate(self.spec, self._model)
        specs = [translation.spec, *(stage.spec for stage in translation.stages)]
        for warning in (*translation.warnings, *(c for spec in specs for c in cautions(spec))):
            self._warn(warning)
        return translation.sharing_with(self._base.translation) if self._base else translation

    def compile(self) -> Compiled:
        translation = self.translation  # first, since it checks that torch can be imported
        from detc.compiler.driver.pipeline import compile_and_try

        compiled, origin = (
            compile_and_try(translation),
            Origin(self._path, self._model, self._overrides),
        )
        return replace(compiled, spec=spelled_out(translation.spec, {}), _origin=origin)

    def verify(
        self,
        compiled: Compiled | PathLike | None,
        dataset: Dataset,
        backend: str | None,
        name: str = "a fresh compile",
        options: Options | None = None,
    ) -> Report:
        translation = self.translation  # first, since it checks that torch can be imported
        from detc.compiler.driver.pipeline import compile_translation
        from detc.compiler.verification.variants import Variants
        from detc.compiler.verification.verifier import verify_model
        from detc.runtime.model.stored import from_proto, read_model

        compiled = self.compile() if compiled is None else compiled
        if isinstance(compiled, Compiled):
            model = from_proto(compiled.proto)
        else:
            model, name = read_model(compiled), Path(compiled).name
        digest = model.metadata.weights_sha256[:_DIGITS_SHOWN]
        spec = Path(self._path.name if isinstance(self._path, Source) else self._path)
        name = f"{name} of {spec.name}, with the weights {digest}"
        variants = Variants(
            self._translation_with, lambda other: from_proto(compile_translation(other).proto)
        )
        return verify_model(
            translation, model, dataset, variants, backend=backend, options=options, name=name
        )

    def _translation_with(self, overrides: Sequence[str]) -> Translation:
        job = self.variant(*overrides)
        job._warn = lambda _: None  # they have been given
        return job.translation
