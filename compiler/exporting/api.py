"""The public function. Its imports come late, so that the commands start at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING

from detc.compiler.driver.arguments import listed_images, listed_overrides
from detc.compiler.driver.compiled import Compiled
from detc.runtime.errors import DetcError
from detc.runtime.system.calls import WrongArgument, called_as, require_type
from detc.runtime.system.files import PathLike

if TYPE_CHECKING:
    from detc.runtime.pictures.loading import Picture


class NotVerified(DetcError):
    """Its message is the report. `compiled` is the model that did not pass."""

    def __init__(self, compiled: Compiled) -> None:
        super().__init__(compiled)
        self.compiled = compiled

    def __str__(self) -> str:
        return str(self.compiled.report)


@called_as('export(model, "photos", size=(720, 1280), precision="fp16")')
def export(
    model: object,
    images: PathLike | Iterable[Picture],
    *,
    processor: object | None = None,
    size: tuple[int, int] | None = None,
    classes: PathLike | Sequence[str] | None = None,
    target: str | None = None,
    precision: str | None = None,
    overrides: Sequence[str] = (),
) -> Compiled:
    """Finds a model's spec, compiles it, and verifies it on `images`, a folder or a list.

    `model` is a torchvision detector, a transformers model with its `processor`, an Ultralytics
    model, or whatever path `detc init` takes. It is never changed. `size` is your frames' height
    and width, by default the pictures' commonest. `classes` are an open-vocabulary model's prompts.
    The result has `.spec` and `.report`. If that is false, this raises `NotVerified`.
    """
    from detc.compiler.exporting.exporter import Wishes, export_model

    settings = {"target": target, "precision": precision}
    for name, value in settings.items():
        require_type(name, value, str | None, "a name in quotes")
    chosen = [f"export.{name}={value}" for name, value in settings.items() if value]
    wishes = Wishes(processor, _sides(size), classes, [*chosen, *listed_overrides(overrides)])
    compiled = export_model(model, listed_images(images), wishes)
    if not compiled.report:
        raise NotVerified(compiled)
    return compiled


def _sides(size: Sequence[int] | None) -> tuple[int, int] | None:
    if size is None:
        return None
    if not isinstance(size, Sequence) or [isinstance(n, Integral) for n in size] != [True, True]:
        raise WrongArgument(f"`size` is your frames' height and width, not {size!r}")
    return int(size[0]), int(size[1])
