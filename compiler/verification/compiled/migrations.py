"""Migrates what an earlier format recorded of a model's source, which needs that source at hand.

The runtime has already migrated the fields. The file itself is never changed.
"""

import re
from collections.abc import Sequence

from detc.compiler.frontends.interface import Translation
from detc.compiler.spec.portable import digest_of_arguments
from detc.compiler.spec.reading import parse_stored
from detc.grammar.formatter import quoted
from detc.runtime.model.metadata import Metadata


def migrated(model: Metadata, wanted: Translation) -> Metadata:
    if model.first_format > 1:
        return model
    traits = model.traits | digest_of_arguments(parse_stored(model.spec))
    model = model.model_copy(update={"traits": traits})
    return wanted.from_format_1(_without_numbers_in_names(model, wanted.program.class_names))


def _without_numbers_in_names(model: Metadata, names: Sequence[str]) -> Metadata:
    """The first two releases took each line of a list whole, such as `0: person`."""
    pairs = list(zip(model.class_names, names, strict=False))
    is_the_same_list = len(names) == len(model.class_names) and all(
        re.fullmatch(rf"[0-9]*\W+{re.escape(name)}\W*", line) for line, name in pairs
    )
    if not is_the_same_list:
        return model
    spec = model.spec
    for line, name in pairs:
        spec = spec.replace(quoted(line), quoted(name))
    return model.model_copy(update={"class_names": tuple(names), "spec": spec})
