from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import jaxchoice as jc
from jaxchoice.dynamic.hyperparameters import Coordinates, Exposure

pytestmark = pytest.mark.usefixtures("quick_compilation")

TRUTH = jc.DynamicProbit(
    np.zeros(2), np.eye(2), np.diag([0.95, 0.5]), np.diag([0.05, 0.6]), np.array([[1.0, -0.5], [-0.5, 2.0]])
)


def simulated(model, n_periods, per_period, seed=0):
    period = np.repeat(np.arange(n_periods), per_period)
    covariates = np.random.default_rng(seed).normal(size=(len(period), len(model.error_cov) + 1, 2))
    return jc.simulate(jax.random.key(seed), model, covariates, period=period).observations


@pytest.fixture(scope="module")
def observations():
    return simulated(TRUTH, 150, 30)


def test_everything_is_recovered_at_once(observations):
    start = replace(TRUTH, transition=0.8 * np.eye(2), drift_cov=0.2 * np.eye(2), error_cov=np.eye(2))
    learned = jc.learn(start, observations, ("error_cov", "drift_cov", "transition"), normalization="first")
    assert learned.converged
    assert learned.model.error_cov[0, 0] == pytest.approx(1)
    np.testing.assert_allclose(learned.model.error_cov, TRUTH.error_cov, atol=0.35)
    np.testing.assert_allclose(learned.model.transition, TRUTH.transition, atol=0.15)
    np.testing.assert_allclose(np.log(np.diag(learned.model.drift_cov) / np.diag(TRUTH.drift_cov)), 0, atol=0.6)
    np.testing.assert_allclose(learned.log_likelihood, jc.smooth(learned.model, observations).log_likelihood, atol=1e-4)


def test_maximum_likelihood_agrees_with_a_search_without_gradients(observations):
    def loss(log_factor):
        return -jc.smooth(
            replace(TRUTH, drift_cov=TRUTH.drift_cov * [1, np.exp(log_factor)]), observations
        ).log_likelihood

    best = minimize_scalar(loss, bounds=(-2, 2))
    start, reports = replace(TRUTH, drift_cov=TRUTH.drift_cov * [1, 1e-3]), []
    learned = jc.learn(
        start,
        observations,
        "drift_cov",
        drift_groups=[-1, 7],
        prior_weight=0,
        progress=lambda *report: reports.append(report),
    )
    np.testing.assert_allclose(learned.model.drift_cov, TRUTH.drift_cov * [1, np.exp(best.x)], rtol=5e-3)
    np.testing.assert_array_equal(learned.model.error_cov, TRUTH.error_cov)
    assert reports[-1] == (learned.evaluations, pytest.approx(-best.fun, abs=1e-3))


@pytest.mark.parametrize(
    ("free", "options"),
    [
        (["error_cov"], {"normalization": "trace"}),
        (["error_cov", "drift_cov", "transition"], {"normalization": "first"}),
    ],
)
def test_em_climbs_to_the_same_place(free, options):
    data, start = simulated(TRUTH, 30, 20), replace(TRUTH, initial_mean=np.ones(2), error_cov=np.eye(2))
    by_em, by_lbfgs = (jc.learn(start, data, free, method, prior_weight=0, **options) for method in ("em", "lbfgs"))
    assert by_em.converged
    assert len(by_em.trace) == by_em.evaluations > by_lbfgs.evaluations
    assert np.diff(by_em.trace).min() > -1e-4
    assert by_em.trace[-1] == by_em.log_likelihood
    chex.assert_trees_all_close(by_em.model, by_lbfgs.model, atol=0.02, rtol=0.01)


def test_a_full_covariance_keeps_its_form_and_trace_under_jit(observations):
    start = replace(TRUTH, error_cov=np.eye(3))
    cov = jax.jit(lambda model, data: jc.learn(model, data).model.error_cov)(start, observations)
    differences = np.array([[-1, 1, 0], [-1, 0, 1]])
    assert np.trace(cov) == pytest.approx(3)
    assert np.linalg.eigvalsh(cov)[0] > 0
    learned = differences @ cov @ differences.T
    np.testing.assert_allclose(learned / learned[0, 0], TRUTH.error_cov, atol=0.35)


def test_the_guessed_curvature_follows_a_gaussians_information():
    n, rng = 5, np.random.default_rng(0)
    start = jc.DynamicProbit(np.zeros(1), np.eye(1), np.eye(1), np.eye(1), np.eye(n - 1) + 1)
    coordinates, point = Coordinates(("error_cov",), "trace", (0,), "full", n), jnp.asarray(0.4 * rng.normal(size=9))

    def shape(point):
        cov = coordinates.locate(start, point)[0].error_cov
        return cov / jnp.linalg.det(cov) ** (1 / (n - 1))

    @jax.jit
    def guess(presence):
        return coordinates.curvature(start, Exposure(1e6 * (n - 1) / 0.3, jnp.array(presence), 1), point) / 1e6

    information = jax.jit(jax.hessian(lambda moved: jnp.trace(jnp.linalg.solve(shape(moved), shape(point))) / 2))(point)
    np.testing.assert_allclose(guess([1.0] * n), information.diagonal(), rtol=0.5)
    # The last three coordinates tie the last alternative to the others.
    assert (guess([1.0] * 4 + [0.01]) / guess([1.0] * n))[-3:].max() < 0.05


def test_two_alternatives_leave_nothing_to_learn_about_the_errors():
    model = replace(TRUTH, error_cov=2 * np.eye(1))
    learned = jc.learn(model, simulated(model, 3, 5))
    assert learned.converged
    np.testing.assert_allclose(learned.model.error_cov, [[2]])


def test_an_unfinished_search_says_so():
    model = replace(TRUTH, error_cov=np.eye(1))
    with pytest.warns(RuntimeWarning, match="stopped short"):
        learned = jc.learn(
            replace(model, drift_cov=1e-3 * np.eye(2)), simulated(model, 20, 20), ["drift_cov"], max_evaluations=2
        )
    assert not learned.converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": ["sigma"]}, "free takes"),
        ({"method": "newton"}, "method must be"),
        ({"normalization": "det"}, "normalization takes"),
        ({"model": replace(TRUTH, drift_cov=np.diag([1, 0])), "free": ["transition"], "method": "em"}, "singular"),
        ({"drift_groups": [0]}, "2 integers"),
        ({"model": replace(TRUTH, error_cov=np.ones((2, 2)))}, "error_cov is not positive definite"),
        ({"model": replace(TRUTH, drift_cov=np.zeros((2, 2))), "free": ["drift_cov"]}, "drift_cov is zero"),
    ],
)
def test_bad_options(observations, options, message):
    with pytest.raises(ValueError, match=message):
        jc.learn(**{"model": TRUTH, "observations": observations} | options)
