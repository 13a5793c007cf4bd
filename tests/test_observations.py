import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxchoice as jc

COVARIATES = np.arange(18.0).reshape(3, 3, 2)


@given(tiers=st.lists(st.integers(-1, 4), min_size=2, max_size=7).filter(lambda tiers: max(tiers) >= 0))
def test_inequalities_hold_exactly_when_the_order_does(tiers):
    tiers, rng = np.array(tiers), np.random.default_rng(0)
    data = jc.Observations.from_rankings(np.zeros((1, len(tiers), 1)), tiers[None]).inequalities
    utilities = rng.normal(size=(400, len(tiers))) - 1.5 * tiers
    ahead = (tiers[:, None] < tiers) & (tiers[:, None] >= 0)
    want = (utilities[:, :, None] > utilities[:, None])[:, ahead].all(1)

    levels = np.pad(np.asarray(data.levels[0, :, 0]), (1, 0))
    gaps = np.column_stack([np.zeros(400), utilities @ np.asarray(data.contrast[0, :, :, 0])])
    follows = (levels[:, None] == levels + 1) & (levels >= 0)
    np.testing.assert_array_equal((gaps[:, :, None] > gaps[:, None])[:, follows].all(1), want)


def test_choices_become_tiers():
    observations = jc.Observations.from_choices(COVARIATES, [1, 0, 2], available=[[1, 1, 0], [1, 1, 1], [0, 0, 1]])
    np.testing.assert_array_equal(observations.tiers, [[1, 0, -1], [0, 1, 1], [-1, -1, 0]])
    assert observations.n_periods == 1


def test_memory_follows_the_total_and_not_the_longest_period():
    period = np.append(np.zeros(20_000, int), np.arange(1, 2001))
    data = jc.Observations.from_choices(np.zeros((len(period), 3, 1)), 0 * period, period=period).inequalities
    assert data.share.sum() == len(period)
    assert data.share.size < 3 * len(period)


def test_large_data_are_laid_out_in_chunks_without_large_temporaries():
    rng = np.random.default_rng(0)
    covariates, chosen, period = rng.normal(size=(200_000, 2, 20)), *rng.integers(0, [[2], [50]], (2, 200_000))
    tracemalloc.start()
    data = jc.Observations.from_choices(covariates, chosen, period=period).inequalities
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * data.design.nbytes
    gaps = (covariates[:, 1] - covariates[:, 0]) * (2 * chosen - 1)[:, None]
    blocks = np.asarray(data.design)[np.asarray(data.period) == 49]
    np.testing.assert_allclose(blocks.sum((0, 2, 3)), gaps[period == 49].sum(0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chosen": [0, 3, 1]}, "case 1 has a chosen alternative outside 0 to 2"),
        ({"chosen": [0, 0.5, 1]}, "case 1 .* not a whole number"),
        ({"chosen": [0, 1]}, r"chosen must be numbers shaped \(3,\)"),
        ({"available": [[1, 1, 1], [1, 1, 1], [1, 1, 0]]}, "case 2 chose an alternative that is not available"),
        ({"period": [0, 5, 1], "n_periods": 3}, "case 1 has a period outside 0 to 2"),
        ({"counts": [1, 1, -1]}, "case 2 has a negative count"),
        ({"weights": [np.nan, 1, 1]}, "case 0 has a weight"),
        ({"weights": [0, 0, 0]}, "every case"),
        ({"covariates": np.where(COVARIATES == 9, np.nan, 0)}, "case 1 .* alternative 1, column 1"),
        ({"covariates": np.zeros((3, 3))}, "covariates must be"),
        ({"covariates": np.zeros((3, 65, 1))}, "up to 64"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        jc.Observations.from_choices(**{"covariates": COVARIATES, "chosen": [0, 1, 2]} | changes)


def test_a_case_must_offer_something():
    with pytest.raises(ValueError, match="case 1 has no alternative"):
        jc.Observations.from_rankings(COVARIATES, [[0, 1, 1], [-1, -1, -1], [0, 1, 2]])
