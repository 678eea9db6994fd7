"""Validated settings, together with where each was written."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from detc.compiler.common.places import Places
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.schema.head import COLUMN_STEPS
from detc.compiler.spec.vocabulary import OFF, STAGE_BLOCKS, leaf, parent
from detc.grammar.source import Span


@dataclass(frozen=True)
class Spec:
    settings: Settings
    spans: Mapping[str, Span]
    """By dotted key, for blocks and steps too. The key "" is the start of the file."""

    @property
    def at(self) -> Places:
        return Places(self.spans)

    def uses(self, step: str) -> bool:
        """Whether the step was written, other than to turn it off."""
        return step in self.spans and f"{step}.{OFF}" not in self.spans

    @property
    def is_a_stage(self) -> bool:
        return any(block in self.spans for block in STAGE_BLOCKS)

    @property
    def head_steps(self) -> list[str]:
        """The keys of those that take columns, in the order written."""
        steps = [key for key in self.spans if parent(key) == "head" and leaf(key) in COLUMN_STEPS]
        if "head.sides" in steps and not self.settings.head.boxes.reads_xy:
            return [key for key in steps if key != "head.boxes"]
        return steps

    def path(self, key: str, written: str) -> Path:
        return locate(written, self.at(key).span)


def locate(written: str, span: Span) -> Path:
    """A path as written, on any system, taken from the folder of the text that wrote it."""
    path = Path(written.replace("\\", "/"))
    if path.parts[:1] == ("~",):
        return path.expanduser()
    return span.source.folder / path
