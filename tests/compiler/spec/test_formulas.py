"""A formula means what Python makes of the same text, and survives `fmt` and being stored."""

import re

import numpy as np
import pytest
import torch
from hypothesis import assume, example, given
from hypothesis import strategies as st

from detc.compiler import SpecError
from detc.compiler.ops import formulas
from detc.compiler.reference.described.formulas import value_of
from detc.compiler.spec.reading import parse_spec, parse_stored
from detc.compiler.spec.writing import write_spec
from detc.grammar.formatter import format_source
from detc.grammar.source import Source
from support.graphs import evaluate

NUMBERS = st.sampled_from(["2", "0.5", "3", ".25", "1e-1", "1.5"])
SPACE = st.sampled_from(["", " "])


def grown(inner):
    def text(form, *parts):
        return st.builds(form.format, *parts)

    return st.one_of(
        text("{}{}{}{}{}", inner, SPACE, st.sampled_from("+-*/^"), SPACE, inner),
        text("({})", inner),
        text("-{}", inner),
        text("{}({})", st.sampled_from(["exp", "sigmoid", "tanh", "sqrt"]), inner),
        text("{}({}, {})", st.sampled_from(["min", "max"]), inner, inner),
    )


LEAVES = st.sampled_from(["xy", "wh", "stride", "canvas", "(0.5, stride)"]) | NUMBERS
FORMULAS = st.recursive(LEAVES, grown, max_leaves=8)
_RNG = np.random.default_rng(0)
KNOWN = {
    name: _RNG.uniform(0.5, 2, shape).astype(np.float32)
    for name, shape in {"xy": (5, 2), "wh": (5, 2), "stride": (5, 1), "canvas": (2,)}.items()
}


def spec_with(text):
    return f"head {{ boxes(center = {text}) }}"


def read(text):
    return parse_spec(Source("a.det", text), rules=lambda _: ()).settings


def by_python(text, dtype):
    known = {name: values.astype(dtype) for name, values in KNOWN.items()}
    known |= {"exp": np.exp, "tanh": np.tanh, "sqrt": np.sqrt, "min": np.minimum, "max": np.maximum}
    known |= {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "n": dtype}
    known["pair"] = np.hstack([np.full((5, 1), 0.5, dtype), known["stride"]])
    code = re.sub(r"1e-1|[\d.]+", r"n(\g<0>)", text.replace("(0.5, stride)", "pair"))
    with np.errstate(all="raise"):
        return np.broadcast_to(eval(code.replace("^", "**"), known), (5, 2))


@given(FORMULAS)
@example("-2^2")
@example("2^3^.25")
@example("xy-2-wh")
@example("xy/2/wh*3")
@example("(-xy)^3")
@example("2^-xy")
def test_the_graph_and_the_reference_give_pythons_value(text):
    try:
        wanted, single = by_python(text, np.float64), by_python(text, np.float32)
    except FloatingPointError:
        assume(False)
    assume(np.allclose(single, wanted, rtol=1e-5, atol=1e-6))  # or it is ill-conditioned
    formula = read(spec_with(text)).head.boxes.center

    def graph(op, *values):
        found = formulas.evaluate(op, formula, dict(zip(KNOWN, values, strict=True)), (5, 2))
        return found + 0 * values[0]

    reference = value_of(formula, {name: torch.tensor(x) for name, x in KNOWN.items()})
    for found in (evaluate(graph, *KNOWN.values()), reference.expand(5, 2)):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)


@given(FORMULAS)
@example("-(2)^2 - -(xy)")
@example("xy - (wh - (2 + 3)) / (2 * 3)")
def test_formatting_and_storing_keep_the_tree(text):
    settings = read(spec_with(text))
    formatted = format_source(Source("a.det", spec_with(text)))
    assert read(formatted) == settings == parse_stored(write_spec(settings))
    assert format_source(Source("a.det", formatted)) == formatted


def test_fmt_spaces_the_signs_between_values():
    text = "head{score=-objectness^0.6*( class-1 )/sqrt (-2) boxes(size=min(wh,(1,-2)))}"
    assert format_source(Source("a.det", text)) == (
        "head {\n  score = -objectness ^ 0.6 * (class - 1) / sqrt(-2)\n"
        "  boxes(size = min(wh, (1, -2)))\n}\n"
    )


@pytest.mark.parametrize(
    "text", ["+".join(["xy"] * 5000), "-" * 5000 + "xy", "exp(" * 5000 + "xy" + ")" * 5000]
)
def test_nesting_has_a_limit(text):
    with pytest.raises(SpecError, match="nests more than 32 deep"):
        read(spec_with(text))


def test_brackets_alone_do_not_nest():
    assert read(spec_with("(" * 5000 + "xy" + ")" * 5000)) == read(spec_with("xy"))
