import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from detc.compiler.ops.select import DEAD, above, shuffled_top_k, take, top_k
from support.graphs import LOWERINGS, build, evaluate, floats, longest_top_k_row, reusable, runnable


@pytest.mark.parametrize("target", LOWERINGS)
@pytest.mark.parametrize("k", [1, 3840, 3841, 8000, 20_000])
def test_top_k_past_the_targets_limit_and_past_the_axis(target, k):
    scores = floats(np.random.default_rng(0).integers(0, 500, (2, 9000)))  # many ties
    scores[1, 100:] = DEAD
    best, rows = evaluate(lambda op, x: top_k(op, x, k), scores, target=target)
    np.testing.assert_array_equal(best, torch.from_numpy(scores).topk(min(k, 9000)).values)
    np.testing.assert_array_equal(np.take_along_axis(scores, rows, 1), best)
    assert all(len(set(own)) == len(own) for own in rows.tolist())


@pytest.mark.parametrize(("threshold", "kept"), [(0.5, [2, 4]), (None, [0, 1, 2, 4])])
def test_a_threshold_is_strict_and_drops_nan(threshold, kept):
    scores = evaluate(lambda op, x: above(op, x, threshold), floats([0, 0.5, 0.6, np.nan, np.inf]))
    assert np.flatnonzero(scores > DEAD).tolist() == kept


def test_each_picture_takes_its_own_rows():
    rows, picks = floats(np.arange(24).reshape(2, 4, 3)), np.array([[3, 0], [1, 1]], np.int32)
    np.testing.assert_array_equal(evaluate(take, rows, picks), [rows[0, [3, 0]], rows[1, [1, 1]]])


@given(arrays(np.float32, (2, 9), elements=st.sampled_from([0, 0.5, 1, np.inf, -np.inf, np.nan])))
def test_any_scores_rank_as_torch_ranks_those_that_pass(scores):
    best, rows = ranked("portable")(scores)
    for own, values, picks in zip(torch.from_numpy(scores), best, rows, strict=True):
        expected = own[own > 0].sort(descending=True).values[:5].tolist()
        assert values[values > DEAD].tolist() == own[picks[values > DEAD]].tolist() == expected


ranked = reusable(lambda op, x: shuffled_top_k(op, above(op, x, 0), 5), (2, 9))


@pytest.mark.parametrize("target", ["portable", "cuda"])
@pytest.mark.parametrize(("length", "k"), [(20_001, 1), (163_201, 1000), (90_000, 4000)])
def test_a_long_row_goes_through_groups_with_the_same_order_of_ties(target, length, k):
    scores = floats(np.random.default_rng(0).integers(0, 300, (2, length)))
    scores[1, 50:-1] = DEAD
    model = build(lambda op, x: top_k(op, x, k), scores, target=target)
    _, rows = runnable(model)(scores)
    np.testing.assert_array_equal(rows, np.argsort(-scores, kind="stable")[:, :k])
    assert longest_top_k_row(model) <= 20_000
