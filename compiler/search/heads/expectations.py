"""What is expected of each head before the experiments, and how firmly."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from detc.compiler.search.file.statements import Stated
from detc.compiler.search.file.subject import Subject
from detc.compiler.search.heads.families import KnownFamily
from detc.compiler.search.heads.habits import Habits
from detc.compiler.search.heads.proposing import Proposer
from detc.compiler.search.records.candidate import Candidate, Decoder


class Expectations:
    def __init__(
        self, subject: Subject, proposer: Proposer, families: Sequence[KnownFamily]
    ) -> None:
        self.subject, self.proposer, self.families = subject, proposer, families
        self.habits = Habits(subject, families)
        self.kin = cache(proposer.kin)
        self._usual = cache(self._usual_for)

    def of(self, decoder: Decoder) -> Candidate:
        usual = self._usual(decoder)
        return Candidate(usual.feeding, decoder, usual.choice)  # equal heads may differ in doubt

    def _usual_for(self, decoder: Decoder) -> Candidate:
        probe = self.proposer.probe(decoder.reading)
        return self.habits.expected(decoder, self.kin(decoder), probe)

    def belongs(self, decoder: Decoder) -> bool:
        return bool((kin := self.kin(decoder)) and kin.belongs)

    def is_recorded(self, decoder: Decoder) -> bool:
        return bool((kin := self.kin(decoder)) and kin.is_recorded)

    def is_a_familys_own(self, decoder: Decoder) -> bool:
        """Whether a family has its very coding, on the same anchors."""
        anchors = decoder.lattice.anchors if decoder.lattice else ()
        return any(
            family.coding == decoder.coding and family.lattice and family.lattice.anchors == anchors
            for family in self.families
        )

    def stated(self, decoder: Decoder, field: str) -> Stated[Any] | None:
        """What the file says of a feeding's or a choice's field, if only by naming its family."""
        if said := getattr(self.subject.statements, field):
            return said  # type: ignore[no-any-return]
        if field == "threshold" or not self.is_recorded(decoder):
            return None
        return Stated(self.of(decoder).setting(field), "the file's record of its family")
