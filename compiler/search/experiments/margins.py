"""What a candidate must win by, since a rough measure favours some rivals by chance.

Each margin is the logarithm of a factor on the measure.
"""

from detc.compiler.search.experiments.contest import Favour
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.records.candidate import Candidate
from detc.compiler.search.records.feeding import COMMON_SCALINGS, Feeding

_FOR_A_POINT_OF_DOUBT = 0.5
_AGAINST_THE_FILE = 0.7
_AGAINST_ITS_FAMILY = {"colour": 0.1, "scaling": 0.12, "fitting": 0.3}
_AGAINST_A_GUESS = {"colour": 0, "scaling": 0.02, "fitting": 0.1}
_FOR_ANOTHER_SIZE = 0.04
"""A family's files come in many sizes, so its own says little about one with free axes."""
_FOR_A_RARE_SCALING = 0.15
_FOR_A_RARE_COLOUR = 0.04


def favouring(expected: Candidate, expectations: Expectations) -> Favour:
    decoder, usual = expected.decoder, expected.feeding
    margins = _AGAINST_ITS_FAMILY if expectations.belongs(decoder) else _AGAINST_A_GUESS

    def against(field: str, feeding: Feeding) -> float:
        if getattr(feeding, field) == getattr(usual, field):
            return 0
        if expectations.stated(decoder, field):
            return _AGAINST_THE_FILE
        is_a_size = field == "fitting" and feeding.fitting.size != usual.fitting.size
        return _FOR_ANOTHER_SIZE if is_a_size else margins[field]

    def favour(candidate: Candidate) -> float:
        feeding = candidate.feeding
        is_vouched_for = expectations.belongs(decoder) or expectations.stated(decoder, "scaling")
        is_as_usual = (feeding.colour, feeding.scaling) == (usual.colour, usual.scaling)
        rarity = 0 if is_vouched_for and is_as_usual else _rarity(feeding)
        margin = sum(against(field, feeding) for field in margins) + rarity
        return -margin - _FOR_A_POINT_OF_DOUBT * candidate.decoder.doubt

    return favour


def _rarity(feeding: Feeding) -> float:
    """Whole numbers up to 255 mostly come straight from OpenCV, and so in BGR."""
    is_common = any(feeding.scaling.is_like(scaling) for scaling in COMMON_SCALINGS)
    has_its_colour = (feeding.colour == "bgr") == (feeding.scaling.range == 255)
    return _FOR_A_RARE_SCALING * (not is_common) + _FOR_A_RARE_COLOUR * (not has_its_colour)
