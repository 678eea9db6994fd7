"""What a file says of its own use, each thing with where it says so."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from detc.compiler.search.records.candidate import Choice
from detc.compiler.search.records.feeding import Colour, Feeding, Fitting, Scaling

T = TypeVar("T")


@dataclass(frozen=True)
class Stated(Generic[T]):
    value: T
    source: str
    """In words that follow "From"."""
    caveat: str = ""
    """Why it may yet be wrong."""


@dataclass(frozen=True)
class Statements:
    colour: Stated[Colour] | None = None
    scaling: Stated[Scaling] | None = None
    fitting: Stated[Fitting] | None = None
    threshold: Stated[float] | None = None
    every_class: Stated[bool] | None = None
    top: Stated[int] | None = None
    iou: Stated[float] | None = None
    agnostic: Stated[bool] | None = None
    limit: Stated[int] | None = None
    may_have_objectness: Stated[bool] | None = None

    def __or__(self, surer: "Statements") -> "Statements":
        return replace(self, **{name: said for name, said in vars(surer).items() if said})

    def over_feeding(self, usual: Feeding) -> Feeding:
        return Feeding(
            _or_else(self.colour, usual.colour),
            _or_else(self.scaling, usual.scaling),
            _or_else(self.fitting, usual.fitting),
        )

    def over_choice(self, usual: Choice) -> Choice:
        return replace(
            usual,
            threshold=_or_else(self.threshold, usual.threshold),
            every_class=_or_else(self.every_class, usual.every_class),
            top=self.top.value if self.top else None if self.iou else usual.top,
            iou=self.iou.value if self.iou else usual.iou,
            agnostic=_or_else(self.agnostic, usual.agnostic),
            merges=usual.merges and not self.iou,
            limit=_or_else(self.limit, usual.limit),
        )


def _or_else(stated: Stated[T] | None, usual: T) -> T:
    return usual if stated is None else stated.value


def said(value: T | None, source: str) -> Stated[T] | None:
    return None if value is None else Stated(value, source)


def of_the_metadata(about: Mapping[str, str]) -> Statements:
    """What a family's own `metadata` cannot say."""
    if not about.get("head", "").startswith("YOLOE"):
        return Statements()
    caveat = "`YOLOE.predict` suppresses across classes, and `YOLO` on this file does not."
    return Statements(agnostic=Stated(True, "the file's record of a YOLOE", caveat))
