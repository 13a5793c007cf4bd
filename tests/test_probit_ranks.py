import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_gradient_matches, one_factor_cov, order_probability, ranks_by_enumeration
from samples import covariance

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")


def probit_and_ranks(n, available=None):
    rng = np.random.default_rng(n)
    utilities, sd, loading = rng.normal(size=n), rng.uniform(0.7, 1.3, n), 0.6 * rng.normal(size=n)
    ranks = ranks_by_enumeration(n, lambda order: order_probability(utilities, sd, loading, [order]), available)
    return jc.Probit(
        np.where(True if available is None else available, utilities, np.nan), one_factor_cov(sd, loading)
    ), ranks


@pytest.mark.parametrize(
    ("n", "available", "atol"),
    [(2, None, 1e-7), (4, None, 1e-6), (4, [1, 0, 1, 1], 1e-6), (6, None, 2e-4), (6, [1, 1, 0, 1, 1, 0], 2e-4)],
)
def test_against_enumeration(n, available, atol):
    model, want = probit_and_ranks(n, available)
    offered = n if available is None else sum(available)
    for method in ("auto", "subsets"):
        np.testing.assert_allclose(jc.rank_probabilities(model, available=available, method=method), want, atol=atol)
    np.testing.assert_allclose(model.choice_probabilities(available), want[:, 0], atol=atol)
    np.testing.assert_allclose(
        jc.expected_borda(model, available=available), want @ np.arange(offered, offered - n, -1), atol=1e-5
    )
    np.testing.assert_allclose(jc.expected_borda(model, 2, available), want[:, :2] @ [2, 1], atol=3 * atol)
    np.testing.assert_allclose(jc.borda_points(want, 2), np.c_[1 - want[:, :2].sum(1), want[:, 1::-1]], atol=1e-7)


@pytest.mark.parametrize(("n", "atol"), [(3, 1e-9), (7, 8e-3)])
@given(seed=st.integers(0, 10**6), spread=st.sampled_from([0.1, 1, 20]))
def test_ranks_are_doubly_stochastic_and_follow_relabelling(n, atol, seed, spread):
    rng = np.random.default_rng(seed)
    utilities, cov, order = spread * rng.normal(size=n), covariance(rng, n), rng.permutation(n)
    ranks = jc.rank_probabilities(jc.Probit(utilities, cov), points=2**16)
    assert ranks.min() >= 0
    np.testing.assert_allclose([ranks.sum(0), ranks.sum(1)], 1, atol=atol)
    differences = np.eye(n)[order[1:]] - np.eye(n)[order[0]]
    relabelled = jc.Probit(utilities[order] + 1000, differences @ cov @ differences.T)
    np.testing.assert_allclose(jc.rank_probabilities(relabelled, points=2**16), ranks[order], atol=atol)


def test_the_reported_error_is_the_real_one():
    ranks, error = jc.rank_probabilities(jc.Probit(np.zeros(12), np.eye(12) + 0.5), points=2**15, return_error=True)
    assert 0.5 < np.sqrt(np.mean((ranks - 1 / 12) ** 2) / np.mean(error**2)) < 2


@pytest.mark.parametrize("n", [3, 6])
def test_gradients(n):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(n, n))
    model = jc.Probit(rng.normal(size=(2, n)), covariance(rng, n))
    value = jax.jit(lambda model: (jc.rank_probabilities(model, points=2**10) * weights).sum())
    assert_gradient_matches(value, model, step=1e-7, rtol=1e-4)


def test_an_absent_alternative_does_not_poison_the_gradient():
    def first(utilities):
        return jc.Probit(utilities, np.eye(3) / 2).choice_probabilities([True, True, False])[0]

    density = np.exp(-2) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(jax.grad(first)(np.array([0, 2, np.nan])), [density, -density, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jc.rank_probabilities(jc.Probit([0, 1], np.ones((2, 2)))), "cov is not positive definite"),
        (lambda: jc.Probit([0, 1, 2], np.eye(4)).choice_probabilities(), r"cov has shape \(4, 4\)"),
        (lambda: jc.Probit([0, np.inf], np.eye(2)).choice_probabilities(), r"utilities\[1\] is not finite"),
        (lambda: jc.Probit([0, 1], np.eye(2)).choice_probabilities([1, 1, 1]), "available must be"),
        (lambda: jc.rank_probabilities(jc.Probit([0, 1], np.eye(2)), top=3), "top must be"),
        (lambda: jc.rank_probabilities(jc.Probit(np.zeros(30), np.eye(30)), method="subsets"), "limit for a Probit"),
        (lambda: jc.rank_probabilities(jc.Probit(np.zeros((3, 2)), np.ones((4, 1, 1)))), "do not broadcast"),
        (lambda: jc.borda_points(np.eye(3), 4), "from 1 to 3"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
