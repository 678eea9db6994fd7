"""The result of a compile."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from detc.compiler.common import overwriting
from detc.runtime.system.files import PathLike, write_atomically

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True)
class Compiled:
    proto: onnx.ModelProto = field(repr=False)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes the ONNX file. If that fails, an earlier file at `path` stays whole.

        Without `force`, it replaces only a model that detc made.
        """
        overwriting.require_free(path, overwriting.MODEL, force=force)
        write_atomically(path, self.proto.SerializeToString(deterministic=True))
