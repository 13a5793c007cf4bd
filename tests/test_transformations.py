"""The filter and the smoother under `jit`, `vmap` and `grad`."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_gradient_matches
from samples import series

import jaxchoice as jc
from jaxchoice.dynamic import ep

pytestmark = pytest.mark.usefixtures("quick_compilation")
TIGHT = jc.EP(tolerance=1e-11, points=64)


def scrambled(result):
    return result.log_likelihood + jnp.sin(result.mean).sum() + jnp.cos(3 * result.cov).sum()


@pytest.mark.parametrize(
    ("infer", "n", "middle_tie"),
    [(jc.filter, 2, False), (jc.filter, 4, False), (jc.filter, 5, False), (jc.smooth, 4, True)],
)
def test_gradients_are_those_of_the_value(infer, n, middle_tie):
    model, covariates, tiers, period = series(n, depth=n - 1)
    tiers[0, np.argmax(tiers[0])] = -1
    if middle_tie:
        tiers[tiers == 2] = 1
    weights = np.linspace(0.5, 2, len(period))

    @jax.jit
    def value(point):
        observations = jc.Observations.from_rankings(point[1], tiers, period=period, weights=point[2])
        return scrambled(infer(point[0], observations, TIGHT))

    assert_gradient_matches(value, (model, covariates, weights))


@pytest.mark.parametrize(("n", "weighted"), [(3, False), (5, False), (2, True)])
def test_the_gradient_that_learning_uses(n, weighted):
    model, covariates, tiers, period = series(n)
    weights = np.linspace(0.1, 2, len(period)) if weighted else None
    data = jc.Observations.from_rankings(covariates, tiers, period=period, weights=weights).inequalities
    assert_gradient_matches(jax.jit(lambda model: ep.evidence(model, data, TIGHT, None)[0]), model)


def test_second_derivatives():
    model, covariates, tiers, period = series(2)
    observations = jc.Observations.from_rankings(covariates, tiers, period=period)

    def value(scale):
        return jc.filter(replace(model, drift_cov=scale * model.drift_cov), observations, TIGHT).log_likelihood

    assert_gradient_matches(jax.jit(jax.grad(value)), 1.0)


def test_vmap_over_models_reports_each_status():
    model, covariates, tiers, period = series(3)
    observations = jc.Observations.from_rankings(covariates, tiers, period=period)
    drifts = np.array([1, 4, -0.01])[:, None, None] * model.drift_cov
    results = jax.jit(jax.vmap(lambda drift, data: jc.filter(replace(model, drift_cov=drift), data), (0, None)))(
        drifts, observations
    )
    assert results.status.tolist() == [jc.Status.OK, jc.Status.OK, jc.Status.INVALID_INPUT]
    assert np.isnan(results.mean[2]).all()
    for drift, mean in zip(drifts[:2], results.mean, strict=False):
        np.testing.assert_allclose(mean, jc.filter(replace(model, drift_cov=drift), observations).mean, atol=1e-10)


def test_vmap_over_simulated_data_sets():
    model, covariates, _, period = series(3)

    def run(key):
        return jc.filter(model, jc.simulate(key, model, covariates, period=period, top=2).observations).mean

    keys = jax.random.split(jax.random.key(0), 2)
    np.testing.assert_allclose(jax.vmap(run)(keys), [run(key) for key in keys], atol=1e-10)


def test_vmap_over_stacked_series_of_different_layouts():
    model, covariates, tiers, _ = series(2)
    each = [
        jc.Observations.from_rankings(covariates, tiers, period=period, n_periods=3)
        for period in ([0, 0, 0, 0, 2, 2, 2], [1, 2, 1, 0, 1, 1, 1])
    ]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
    for infer in (jc.filter, jc.smooth):
        together = jax.vmap(infer, (None, 0))(model, stacked)
        np.testing.assert_allclose(together.mean, [infer(model, one).mean for one in each], atol=1e-10)


def test_traced_periods_are_refused():
    _, covariates, tiers, period = series(3)
    with pytest.raises(ValueError, match="cannot be traced"):
        jax.jit(lambda period: jc.Observations.from_rankings(covariates, tiers, period=period))(period)


def test_faulty_traced_observations_are_reported():
    model, covariates, tiers, period = series(2)
    run = jax.jit(lambda chosen: jc.filter(model, jc.Observations.from_choices(covariates, chosen, period=period)))
    assert run(tiers.argmin(1)).status == jc.Status.OK
    result = run(tiers.argmin(1) + 1)
    assert result.status == jc.Status.INVALID_INPUT
    assert np.isnan(result.log_likelihood)
