"""ADF, the particle filters, the exact filter and the self-check, against integration on a grid."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from samples import GRID, series, tiny
from scipy.stats import genpareto

import jaxchoice as jc
from jaxchoice.numerics.weights import pareto_shape

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY, PERIODS = jax.random.key(0), [3, 0, 0, 2, 2, 3]


@pytest.fixture(scope="module")
def orthants():
    return tiny([[1, 0, 1], [0, 0, 1], [2, -1, 0], [-1, 0, -1], [1, 1, 0], [2, 0, 1]], PERIODS, 5)


@pytest.fixture(scope="module")
def ties():
    return tiny([[1, 0, 2, 1], [0, 0, 1, 2], [0, 1, 1, 0], [1, -1, 0, 1], [5, 5, 5, 5], [1, 1, 2, 0]], PERIODS, 5)


def assert_exact(result, moments, log_likelihood):
    mean, sd = moments
    np.testing.assert_allclose((result.mean[:, 0] - mean) / sd, 0, atol=0.04)
    np.testing.assert_allclose(np.sqrt(result.cov[:, 0, 0]) / sd, 1, atol=0.03)
    np.testing.assert_allclose(result.log_likelihood, log_likelihood, atol=0.04)


@pytest.mark.parametrize(
    ("data", "method", "route"),
    [
        ("orthants", jc.ADF(20_000), "tilted"),
        ("orthants", jc.ParticleFilter(20_000), "ep proposal"),
        ("orthants", jc.ParticleFilter(20_000, "bootstrap"), "bootstrap"),
        ("orthants", jc.ParticleFilter(20_000, "optimal"), "optimal"),
        ("orthants", jc.ExactSUN(20_000), "accept-reject"),
        ("ties", jc.ADF(20_000), "EP-guided"),
        ("ties", jc.ExactSUN(10_000), "EP-guided"),
    ],
)
def test_filters_against_brute_force(request, data, method, route):
    model, observations, (filtered, _, log_predictive) = request.getfixturevalue(data)
    result = jc.filter(model, observations, method, KEY)
    assert_exact(result, filtered, log_predictive.sum())
    np.testing.assert_allclose(result.log_predictive, log_predictive, atol=0.04)
    assert result.log_predictive[1] == 0
    assert all(route in each for each in result.routes)
    assert (result.ess > 0.2 * method.draws).all()
    np.testing.assert_allclose(np.sum(np.exp(result.log_weights) * result.draws[..., 0], 1), filtered[0], atol=0.04)


def test_sun_parameters_of_every_period(orthants):
    model, observations, ((mean, sd), _, log_predictive) = orthants
    filtering, predictive = jc.filtering_sun(model, observations, 0), jc.predictive_sun(model, observations, 2)
    for sun, period in ((filtering, 0), (predictive, 1)):
        density = np.exp(sun.log_prob(GRID[:, None])) * (GRID[1] - GRID[0])
        want = (mean[0], sd[0] ** 2) if sun is filtering else (0.9 * mean[period], 0.81 * sd[period] ** 2 + 0.3)
        np.testing.assert_allclose(
            [density.sum(), density @ GRID, density @ (GRID - want[0]) ** 2], [1, *want], atol=1e-4
        )
    last = jc.filtering_sun(model, observations, 4)
    assert last.delta.shape == (1, 9)
    np.testing.assert_allclose(last.log_normaliser(), log_predictive.sum(), atol=3e-3)
    assert jc.predictive_sun(model, observations, 0).gamma.size == 0


def test_the_self_check_corrects_a_skewed_posterior(orthants):
    model, observations, (_, smoothed, log_predictive) = orthants
    check = jc.check_ep(model, observations, KEY, 20_000)
    assert_exact(check, smoothed, log_predictive.sum())
    assert check.reliable
    np.testing.assert_allclose(
        check.mean + check.mean_error * np.sqrt(check.cov[:, 0]), jc.smooth(model, observations).mean
    )


def test_the_self_check_sees_when_ep_is_off():
    """Thirty equal choices under a wide prior leave half a Gaussian."""
    model = jc.DynamicProbit([0.0], [[400.0]], [[1.0]], [[0.0]], [[1.0]])
    check = jc.check_ep(model, jc.Observations.from_choices([[[0.0], [1.0]]], [1], counts=[30]), KEY)
    assert check.sd_error[0, 0] < -0.15


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_shape(shape):
    assert float(pareto_shape(np.log(genpareto.rvs(shape, size=10**6, random_state=0)))) == pytest.approx(
        shape, abs=0.08
    )


def test_a_collapsed_filter_says_so():
    model, covariates, tiers, period = series(2, p=6, sizes=(20,) * 30)
    still = replace(model, transition=np.eye(6), drift_cov=np.zeros((6, 6)))
    with pytest.warns(RuntimeWarning, match="collapsed in period"):
        result = jc.filter(
            still, jc.Observations.from_rankings(covariates, tiers, period=period), jc.ParticleFilter(500), KEY
        )
    assert result.status == jc.Status.COLLAPSED
    assert result.collapsed[-1]


def test_adf_under_vmap_with_counts():
    model, covariates, tiers, period = series(2)
    observations = jc.Observations.from_rankings(covariates, tiers, period=period, counts=np.full(len(period), 5))
    means = jax.vmap(lambda key: jc.filter(model, observations, jc.ADF(), key).mean)(jax.random.split(KEY, 2))
    assert (means[0] != means[1]).any()
    np.testing.assert_allclose(means.mean(0), jc.filter(model, observations, jc.ExactSUN(), KEY).mean, atol=0.04)


def test_bad_requests(orthants, ties):
    model, observations, _ = orthants
    weighted = jc.Observations.from_rankings(observations.covariates, observations.tiers, weights=np.arange(6))
    long = jc.Observations.from_choices(np.ones((5000, 3, 1)), np.zeros(5000), period=np.arange(5000))
    for call, message in [
        (lambda: jc.filter(model, observations, jc.ADF()), "needs key"),
        (lambda: jc.filter(model, weighted, jc.ExactSUN(), KEY), "sampling weights"),
        (lambda: jc.filter(model, observations, jc.ADF(10**9), KEY), "fewer draws"),
        (lambda: jax.jit(lambda key: jc.filter(model, observations, jc.ExactSUN(), key))(KEY), "cannot run under jit"),
        (lambda: jc.filter(model, long, jc.ExactSUN(), KEY), "hours"),
        (lambda: jc.smooth(model, observations, jc.ADF()), "only EP"),
        (lambda: jc.ParticleFilter(proposal="best"), "bootstrap"),
        (lambda: jc.filtering_sun(*ties[:2], 4), "tie in the middle"),
    ]:
        with pytest.raises(jc.InputError, match=message):
            call()
