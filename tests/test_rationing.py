import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import Electorate, assert_gradient_matches
from samples import covariance

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")
UTILITIES = np.array([1, 0.5, 0, -0.5, -1])


def queue(tiers, capacities):
    """Serve each person in turn. Returns who got what at which rank, and when each alternative ran out."""
    count, n = tiers.shape
    left, obtained = np.round(np.array(capacities) * count), np.zeros((n, n))
    runs_out = np.where(left == 0, 0, np.inf)
    for person, places in enumerate(tiers.tolist()):
        if options := [(place, j) for j, place in enumerate(places) if place >= 0 and left[j] > 0]:
            place, j = min(options)
            obtained[j, place] += 1 / count
            left[j] -= 1
            if left[j] == 0:
                runs_out[j] = person / count
    return obtained, runs_out


@given(seed=st.integers(0, 10**6), withdrawn=st.lists(st.booleans(), min_size=4, max_size=4))
def test_withdrawal_against_enumeration(seed, withdrawn):
    people, left = Electorate.random(4, seed), ~np.array(withdrawn)
    result = jc.withdraw(jc.ChoiceTable(people.table()), withdrawn, top=4)
    obtained, places = np.zeros((4, 4)), np.where(left, people.places, 4)
    if left.any():
        np.add.at(obtained, (places.argmin(1), places.min(1)), people.chances)
    np.testing.assert_allclose(result.obtained, obtained, atol=1e-14)
    np.testing.assert_allclose([result.demand, result.shares], [people.choices(True), people.choices(left)], atol=1e-14)
    np.testing.assert_allclose(result.unserved, not left.any(), atol=1e-14)


@pytest.mark.parametrize(
    "model",
    [
        jc.NestedLogit(UTILITIES, [[0, 3], [1, 2, 4]], [0.3, 0.7]),
        jc.Probit(UTILITIES, covariance(np.random.default_rng(0), 5)),
        jc.Mixture(jc.Logit([UTILITIES, -UTILITIES]), [2, 1], [[1, 1, 0, 0, 0], [1, 1, 1, 1, 1]]),
    ],
)
@pytest.mark.parametrize("capacities", [[0.1, 0.2, np.inf, 0, 0.3], [0.1, 0.1, 0.15, 0.05, 0.05]])
def test_rationing_against_a_queue(model, capacities):
    obtained, runs_out = queue(np.asarray(model.sample_rankings(jax.random.key(0), 150_000)), capacities)
    result = jc.ration(model, capacities, top=5)
    np.testing.assert_allclose(result.obtained, obtained, atol=4e-3)
    np.testing.assert_allclose(result.shares, obtained.sum(1), atol=4e-3)
    np.testing.assert_allclose(result.runs_out, runs_out, atol=0.015)
    np.testing.assert_allclose(result.unserved + result.rank_obtained.sum(), 1, atol=1e-3)


def test_equal_alternatives_run_out_together():
    result = jc.ration(jc.Logit(np.zeros(4)), np.full(4, 0.2))
    np.testing.assert_allclose(result.runs_out, 0.8)
    np.testing.assert_allclose(result.rank_obtained, [0.8, 0, 0, 0], atol=1e-14)


def test_many_alternatives_and_batches():
    utilities = np.random.default_rng(0).normal(size=(2, 60))
    result = jc.ration(jc.Logit(utilities), np.full(60, 0.03))
    assert result.obtained.shape == (2, 60, 3)
    assert (result.shares <= 0.03 + 1e-12).all()
    np.testing.assert_allclose(result.shares.sum(1), 1)
    np.testing.assert_allclose(result.obtained[..., 0], result.demand * np.minimum(result.runs_out, 1), atol=1e-14)


def test_gradients():
    @jax.jit
    def value(point):
        result = jc.ration(jc.Logit(point[0]), jnp.append(point[1], jnp.inf))
        return result.rank_obtained @ np.arange(5) + jnp.sin(9 * result.shares).sum() + result.runs_out[0]

    assert_gradient_matches(value, (UTILITIES, np.array([0.1, 0.2, 0.6, 0.05])))


@pytest.mark.parametrize(
    ("capacities", "message"),
    [([0.1] * 4, "one for each"), ([0.1, -1, 0, 0, 0], r"\[1\] is negative"), ([300] * 5, "shares")],
)
def test_bad_capacities(capacities, message):
    with pytest.raises(jc.InputError, match=message):
        jc.ration(jc.Logit(UTILITIES), capacities)
