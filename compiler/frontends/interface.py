"""All that the rest of the compiler knows of a source of models."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from detc.compiler.spec.portable import digest_of_arguments
from detc.compiler.spec.rules import Constraint
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.system import files

if TYPE_CHECKING:  # `detc check` has no time for NumPy
    from detc.compiler.program import Program
    from detc.compiler.reference import Reference, Rows
    from detc.compiler.reference.stages.interface import StageReference
    from detc.runtime.model.carried import Stage
    from detc.runtime.model.metadata import Metadata
    from detc.runtime.pictures.loading import Pixels

MARK = "CHECK:"
"""Starts a draft's comment on what its source could not tell."""

CODE_TRAIT = "code"
"""The trait that tells what a torch model's own Python computes."""


@dataclass(frozen=True)
class WithProcessor:
    """A live model of transformers', with its live processor."""

    model: object
    processor: object


@dataclass(frozen=True)
class StageTranslation:
    about: Stage
    spec: Spec
    reference: StageReference


@dataclass(frozen=True)
class Translation:
    program: Program
    reference: Reference
    spec: Spec
    """With the model's own values and detc's defaults filled in."""
    own_keys: frozenset[str]
    """The keys whose defaults are the model's."""
    weights_sha256: str
    traits: dict[str, str]
    """What else of the model shapes the graph, and is neither a weight nor always in the spec.

    Compiled models store these, so each keeps its name and its form.
    """
    libraries: tuple[str, ...]
    """The packages whose versions a compiled model records."""
    warnings: tuple[Diagnostic, ...]
    suspects: str
    """What to check first when the spec does not give the user's own results."""
    is_described: bool = False
    """Whether its reference rests on the spec alone, with no library to ask."""
    original_precision: str = "fp32"
    """What the network computes in when its owner runs it."""
    from_format_1: Callable[[Metadata], Metadata] = lambda model: model
    """Migrates what that format recorded of the source."""
    notes: tuple[str, ...] = ()
    """What a report should repeat of the warnings."""
    contradictions: tuple[str, ...] = ()
    """Where the model's own file shows the spec to be wrong, so that it cannot be verified."""
    stages: tuple[StageTranslation, ...] = ()

    def sharing_with(self, other: Translation) -> Translation:
        """With the other's networks, if both are of the very same model."""
        ours, theirs = ((t.spec.settings.model, t.weights_sha256) for t in (self, other))
        if ours != theirs:
            return self
        return replace(self, program=self.program.with_networks_of(other.program))

    def all_traits(self) -> dict[str, str]:
        traits = self.traits | digest_of_arguments(self.spec.settings)
        if not (pictures := self.program.export.calibration):
            return traits
        digest = hashlib.sha256()
        for picture in pictures:
            digest.update(files.read(picture))
        return traits | {"calibration pictures": digest.hexdigest()}


@dataclass(frozen=True)
class Answers:
    """What a draft should find."""

    name: str
    of: Callable[[Path, Pixels], Rows]
    are_exact: bool
    """Whether they are this network's own, and not people's labels."""


@dataclass(frozen=True)
class DraftRequest:
    source: str
    output: Path
    size: tuple[int, int]
    weights_key: str | None
    trust_pickle: bool
    largest: tuple[int, int] | None = None
    """Where the user's pictures differ in size. `size` is then the commonest."""
    classes: Path | None = None
    size_is_known: bool = False
    pictures: Sequence[Path] = ()
    is_deep: bool = False
    """Whether those pictures have more than 8 bits."""
    answers: Answers | None = None
    weights: Path | None = None
    """In place of a transformers model's own."""
    processor: str | None = None
    families: Sequence[Path] = ()
    """Folders with the user's own."""


@dataclass(frozen=True)
class Draft:
    header: str
    spec: Spec
    notes: Mapping[str, str]
    """A comment for the item with each dotted key."""
    evidence: Sequence[str] = ()
    """Lines for the terminal."""
    must_compile: bool = False
    """Whether only a compile can show that it is sound."""


class Frontend(Protocol):
    """Only `translate` may import a model's library."""

    @property
    def rules(self) -> tuple[Constraint, ...]:
        """What the text of one of its specs can show to be wrong."""

    def claims(self, spec: Spec) -> bool: ...

    def absent_keys(self, spec: Spec) -> Collection[str]:
        """Those that mean nothing for this kind of model, as far as the text tells."""

    def translate(self, spec: Spec, live: object | None) -> Translation:
        """`live` is a model that the caller has built, in place of the spec's."""


class Drafter(Protocol):
    """Writes a first spec. Only `draft` may import a model's library."""

    def recognises(self, source: str) -> bool:
        """Whether `detc init` should ask it for a draft."""

    def draft(self, request: DraftRequest) -> Draft: ...
