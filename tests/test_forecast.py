from dataclasses import replace

import jax
import numpy as np
import pytest
from oracles import assert_gradient_matches
from samples import series

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture(scope="module")
def filtered():
    model, covariates, tiers, period = series(3)
    return model, jc.filter(model, jc.Observations.from_rankings(covariates, tiers, period=period))


def test_a_forecast_is_the_filter_over_empty_periods(filtered):
    model, covariates, tiers, period = series(3)
    longer = jc.filter(model, jc.Observations.from_rankings(covariates, tiers, period=period, n_periods=5))
    ahead = jc.forecast(*filtered, steps=2)
    np.testing.assert_allclose(ahead.mean, longer.mean[-1])
    np.testing.assert_allclose(ahead.cov, longer.cov[-1])
    np.testing.assert_allclose(
        jc.forecast(*filtered, transition=np.eye(2), drift_cov=np.zeros((2, 2))).cov, filtered[1].cov[-1]
    )


def test_ranks_carry_the_uncertainty_of_the_coefficients(filtered):
    rng, ahead = np.random.default_rng(0), jc.forecast(*filtered, steps=3)
    covariates = 2 * rng.normal(size=(3, 2))
    coefficients = rng.multivariate_normal(ahead.mean, ahead.cov, 400_000)
    utilities = coefficients @ covariates.T + rng.multivariate_normal(np.zeros(3), ahead.error_cov, 400_000)
    counted = (np.argsort(np.argsort(-utilities))[..., None] == np.arange(3)).mean(0)
    np.testing.assert_allclose(jc.rank_probabilities(ahead.choice_model(covariates)), counted, atol=3e-3)
    assert np.abs(jc.rank_probabilities(jc.Probit(covariates @ ahead.mean, ahead.error_cov)) - counted).max() > 0.05


def test_simulation_follows_the_model():
    model, covariates, *_ = series(3)
    model, period = replace(model, drift_cov=np.diag([0.3, 0])), np.array([1])

    def draw(key):
        observations, states = jc.simulate(key, model, covariates[:1], period=period)
        return observations.tiers[0] == 0, states[1]

    chosen, states = jax.vmap(draw)(jax.random.split(jax.random.key(0), 100_000))
    step, mean, cov = model.transition, model.initial_mean, model.initial_cov
    for _ in range(2):
        mean, cov = step @ mean, step @ cov @ step.T + model.drift_cov
    np.testing.assert_allclose(states.mean(0), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(states.T), cov, atol=0.03)
    marginal = jc.Probit(covariates[0] @ mean, covariates[0] @ cov @ covariates[0].T + model.error_cov)
    np.testing.assert_allclose(chosen.mean(0), marginal.choice_probabilities(), atol=0.006)


def test_simulation_respects_availability_and_depth():
    model, covariates, _, period = series(5)
    available = np.tile([True, False, True, True, True], (len(period), 1))
    tiers = jc.simulate(
        jax.random.key(0), model, covariates, period=period, available=available, top=2
    ).observations.tiers
    assert (tiers[:, 1] == -1).all()
    assert (np.sort(tiers) == [-1, 0, 1, 2, 2]).all()


def test_gradients_of_simulated_states_and_forecasts(filtered):
    model, covariates, _, period = series(3)

    def value(model):
        states = jc.simulate(jax.random.key(0), model, covariates, period=period).states
        return states.sum() + jc.expected_borda(jc.forecast(model, filtered[1], 2).choice_model(covariates[0]))[0]

    assert_gradient_matches(jax.jit(value), replace(model, drift_cov=0.2 * np.eye(2)))
