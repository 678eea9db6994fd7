"""The result of a compile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from detc.compiler.common import overwriting
from detc.grammar.source import Source
from detc.runtime.system.files import PathLike, write_atomically

if TYPE_CHECKING:
    import onnx

    from detc.compiler.verification.data.dataset import Pipeline
    from detc.compiler.verification.reporting.report import Report


@dataclass(frozen=True)
class Origin:
    """What a model was compiled from, so that `verify` need not be told again."""

    spec: PathLike | Source
    model: object | None
    overrides: Sequence[str]
    reference: Pipeline | None = None
    scratch: object = None
    """A temporary folder that the spec reads from, and that lasts as long as this does."""


@dataclass(frozen=True)
class Compiled:
    proto: onnx.ModelProto = field(repr=False)
    spec: str | None = field(default=None, repr=False)
    """As `.det` text, with every default written out."""
    report: Report | None = field(default=None, compare=False)
    """That of `export`."""
    _origin: Origin | None = field(default=None, repr=False, compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        """The original model stays behind, since it may not pickle."""
        return Compiled, (self.proto, self.spec, self.report)

    def _repr_html_(self) -> str | None:
        return None if self.report is None else self.report._repr_html_()

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes the ONNX file. If that fails, an earlier file at `path` stays whole.

        Without `force`, it replaces only a model that detc made.
        """
        overwriting.require_free(path, overwriting.MODEL, force=force)
        write_atomically(path, self.proto.SerializeToString(deterministic=True))
