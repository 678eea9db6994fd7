"""Mutated specs get a message or a meaning, never a crash, and `fmt` keeps that meaning.

To fuzz for longer: python tests/compiler/spec/test_fuzz.py MINUTES
"""

import itertools
import random
import re
import sys
import time
from pathlib import Path

import pytest

from detc.compiler import SpecError
from detc.compiler.driver.checking import all_rules
from detc.compiler.spec import vocabulary
from detc.compiler.spec.cautions import cautions
from detc.compiler.spec.reading import parse_spec
from detc.grammar.diagnostics import one_line
from detc.grammar.formatter import format_source
from detc.grammar.lexing import COMMENT, string_value, tokens
from detc.grammar.parser import parse
from detc.grammar.source import Source

HERE = Path(__file__).parent
SPECS = HERE.parents[2] / "specs"
WRONG = re.findall(r"(?ms)^==== [^\n]*\n(.*?)^----$", (HERE / "text_errors.txt").read_text())
# Each with the folder that its paths start from.
SEEDS = [(path.read_text(), path.parent) for path in sorted(SPECS.rglob("*.det"))]
SEEDS += [(text, SPECS) for text in WRONG]
KEYS = list(vocabulary.all_keys())
STRINGS = ["", ".", "~", "~nobody/x", "a:b", "a.py:b", "hf://a/b", "8.6", "\x01", "x" * 300]
VALUES = [
    *["0", "-1", "1", "2", "0.5", "1e999", "-0.0", "9" * 5000, "1e-400", "255", "255.0", "nan"],
    *["٣", "²"],
    *["off", "true", "random", "DEFAULT", "image", "deepstream", "tensorrt", "int8", "float32"],
    *["[]", "[[]]", "[1, 2, 3]", "[[1], 2]", "[a, 0]", "[true]", "[off]"],
    *(f'"{text}"' for text in STRINGS),
]
PIECES = [*"{}()[]=,;#\"'\n\t \\.:-“\u2019\xa0\u2028\x0c\ufeff螺", "extend", *VALUES]
PIECES += map(vocabulary.leaf, KEYS)


def mutated(text, rng):
    parts = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.choice([0, 1, 1, 2, 4, 9])):
        at = rng.randrange(len(parts) + 1)
        parts[at : at + rng.choice([0, 0, 1, 1, 5])] = rng.choices(
            PIECES, k=rng.choice([0, 1, 1, 2])
        )
    overrides = [
        f"{rng.choice(KEYS)}={rng.choice(PIECES + VALUES * 3)}" for _ in range(rng.randrange(3))
    ]
    return "".join(parts), overrides


def words(text):
    kept = (token for token in tokens(text) if token.type not in ("COMMA", "SEMICOLON"))
    return [
        string_value(t) if t.type == "STRING" else t.rstrip() if t.type == COMMENT else str(t)
        for t in kept
    ]


def survives(seed):
    """Whether the mutant was a valid spec."""
    original, folder = (rng := random.Random(seed)).choice(SEEDS)
    text, overrides = mutated(original, rng)
    source = Source("fuzz.det", text, folder)
    if not parse(source)[1]:
        tidy = Source("fuzz.det", format_source(source))
        assert not parse(tidy)[1] and words(tidy.text) == words(text), (seed, text)
        assert format_source(tidy) == tidy.text, (seed, text)
    try:
        found, valid = cautions(parse_spec(source, overrides, all_rules)), True
    except SpecError as error:
        found, valid = error.diagnostics, False
    for item in found:
        assert str(item) and one_line(item) and (item.hint or not item.span), (seed, item)
    return valid


@pytest.mark.slow
def test_mutants():
    assert 10 < sum(map(survives, range(1000))) < 400


if __name__ == "__main__":
    end, first, failures = time.time() + 60 * float(sys.argv[1]), random.getrandbits(40), 0
    for seed in itertools.takewhile(lambda _: time.time() < end, itertools.count(first)):
        try:
            survives(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:200]!r}", flush=True)
    print(f"{seed - first + 1} mutants, {failures} failures")
    sys.exit(bool(failures))
