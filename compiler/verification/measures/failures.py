"""The first pictures that differ, and the tolerances that their differences call for."""

from dataclasses import dataclass

from detc.compiler.common.words import count
from detc.compiler.verification.measures.tolerances import Distances, round_up

MOST_PICTURES, _MOST_PROBLEMS = 100, 5


@dataclass(frozen=True)
class Failure:
    picture: str
    problems: list[str]


class Failures:
    def __init__(self) -> None:
        self.listed: list[Failure] = []
        self._lone = 0

    def add(self, picture: str, problems: list[str], lone: int) -> list[str]:
        """`lone` counts those that no tolerance would cover. Gives the problems as shown."""
        self._lone += lone
        shown, rest = problems[:_MOST_PROBLEMS], problems[_MOST_PROBLEMS:]
        if rest:
            shown.append(f"and {count(len(rest), 'more difference')}")
        if shown and len(self.listed) < MOST_PICTURES:
            self.listed.append(Failure(picture, shown))
        return shown

    def call_for(self, worst: Distances, tolerances: Distances) -> dict[str, float]:
        over = {name: off for name, off in vars(worst).items() if off > getattr(tolerances, name)}
        return {} if self._lone else {f"{k}_tolerance": round_up(off) for k, off in over.items()}
