"""The specs that have a `family` block: detc's own, and those in the user's folders."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path

from detc import specs
from detc.compiler.frontends.described.naming import Written, meant, written_for
from detc.compiler.program import Size
from detc.compiler.search.records.candidate import Choice
from detc.compiler.search.records.coding import Coding
from detc.compiler.search.records.feeding import Feeding
from detc.compiler.search.records.lattice import Lattice
from detc.compiler.spec import resources
from detc.compiler.spec.reading import parse_spec, read_source
from detc.compiler.spec.schema import Head
from detc.compiler.spec.schema.family import ENTRY, TENSOR
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf
from detc.runtime.errors import DetcError

Grouping = frozenset[tuple[str, ...]]
"""The steps that share each table, in the order of their columns."""


@dataclass(frozen=True)
class Example:
    """A tensor of a family's typical file."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class KnownFamily:
    name: str
    spec: Spec
    is_the_users: bool = False

    @cached_property
    def inputs(self) -> list[Example]:
        return list(map(_example, self.spec.settings.family.inputs or []))

    @cached_property
    def outputs(self) -> list[Example]:
        return list(map(_example, self.spec.settings.family.outputs or []))

    @property
    def has_channels_last(self) -> bool:
        return self.inputs[0].shape[-1] == self.spec.settings.input.channels

    @property
    def canvas(self) -> Size:
        sides = self.inputs[0].shape[-3:]
        height, width = sides[:2] if self.has_channels_last else sides[1:]
        return height, width

    @property
    def classes(self) -> int:
        return resources.class_count(self.spec) or 1

    @property
    def head(self) -> Head:
        return self.spec.settings.head

    @property
    def steps(self) -> list[str]:
        return list(map(leaf, self.spec.head_steps))

    @cached_property
    def grouping(self) -> Grouping:
        tables = {step: tuple(self.examples_for(step)) for step in self.steps}
        return frozenset(
            tuple(step for step in tables if tables[step] == table) for table in tables.values()
        )

    @cached_property
    def feeding(self) -> Feeding:
        return Feeding.of(self.spec.settings)

    @cached_property
    def lattice(self) -> Lattice | None:
        return Lattice.of(self.head)

    @cached_property
    def coding(self) -> Coding:
        return Coding.of(self.head.boxes)

    @cached_property
    def choice(self) -> Choice:
        return Choice.of(self.spec.settings)

    @cached_property
    def metadata(self) -> dict[str, str]:
        return dict(re.findall(ENTRY, text)[0] for text in self.spec.settings.family.metadata)

    def is_recorded_in(self, about: Mapping[str, str]) -> bool:
        """Whether a file's metadata says that it is of this family."""
        agree = [
            fnmatchcase(about.get(key, "").lower(), pattern.lower())
            for number, (key, pattern) in enumerate(self.metadata.items())
            if key in about or number == 0  # earlier releases of an exporter wrote only the first
        ]
        return bool(agree) and all(agree)

    def examples_for(self, step: str) -> list[Example]:
        return [self._named(written) for written in written_for(self.spec, f"head.{step}")]

    def _named(self, written: Written) -> Example:
        by_name = {example.name: example for example in self.outputs}
        if (name := meant(written, list(by_name), ())) is None:
            message = "`head` names an output that is not among these"
            raise self.spec.at("family.outputs").error(message, "list all that it reads")
        return by_name[name]


def _example(text: str) -> Example:
    name, _, sides = re.findall(TENSOR, text)[0]
    return Example(name, tuple(map(int, sides.split(","))))


@cache
def shipped() -> list[KnownFamily]:
    return _in_folder(Path(specs.__file__).parent / "families", is_the_users=False)


def families(folders: Sequence[Path] = ()) -> list[KnownFamily]:
    """The user's first, and then by name, which settles a tie."""
    users = [family for folder in folders for family in _in_folder(folder, is_the_users=True)]
    return [*users, *shipped()]


def _in_folder(folder: Path, *, is_the_users: bool) -> list[KnownFamily]:
    found = []
    for path in sorted(folder.glob("*.det")):
        # With no rules, since the files that they name are not here.
        spec = parse_spec(read_source(path), rules=lambda _: ())
        if "family" not in spec.spans:
            continue
        inputs, outputs = spec.settings.family.inputs, spec.settings.family.outputs
        if not (inputs and outputs and len(_example(inputs[0]).shape) in (3, 4)):
            hint = "give `inputs`, with the picture first, and `outputs`"
            raise spec.at("family").error("this does not describe a typical file", hint)
        found.append(KnownFamily(path.stem, spec, is_the_users))
    if not found:
        raise DetcError(f"{folder} has no spec with a `family` block")
    return found
