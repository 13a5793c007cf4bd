from dataclasses import replace

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import series, tiny
from scipy.special import log_ndtr, softmax

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")


def observed(covariates, tiers, period, **options):
    return jc.Observations.from_rankings(covariates, tiers, period=period, **options)


def assert_same(first, second, atol=1e-9):
    for name in ("mean", "cov", "log_likelihood"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), atol=atol, equal_nan=False)


@pytest.mark.parametrize(
    ("tiers", "atol"),
    [
        pytest.param([1, 0], 1e-5, id="binary"),
        pytest.param([1, 0, 1, 1], 1e-5, id="best choice"),
        pytest.param([2, 0, 3, 1], 1e-5, id="full ranking"),
        pytest.param([1, 0, 2, 2], 1e-5, id="top two"),
        pytest.param([0, 0, 1, 2], 1e-5, id="tie at the top"),
        pytest.param([0, 0, 0, 1], 1e-5, id="worst choice"),
        pytest.param([1, 0, 2, 1], 3e-3, id="tie in the middle"),
        pytest.param([0, 1, 0, 1], 3e-3, id="two ties"),
        pytest.param([1, 2, 1, 0, 1], 5e-3, id="best and worst of five"),
        pytest.param([0, 1, 0, 2, 1], 5e-3, id="ties at the top and in the middle"),
        pytest.param([2, 1, 0, 2, 2], 5e-3, id="top two of five"),
    ],
)
def test_one_observation_is_exact(tiers, atol):
    model, observations, ((mean, sd), _, log_predictive) = tiny([tiers], [0], 1)
    result = jc.filter(model, observations)
    np.testing.assert_allclose(
        [result.mean[:, 0], result.sd[:, 0], result.log_predictive], [mean, sd, log_predictive], atol=atol
    )


@pytest.mark.parametrize(
    "tiers",
    [
        pytest.param(
            [[1, 0, 1, 1], [0, 0, 1, 2], [2, -1, 0, 1], [-1, 0, -1, -1], [1, 1, 0, -1], [3, 2, 0, 1]], id="orthants"
        ),
        pytest.param([[1, 0, 2, 1], [0, 0, 1, 2], [0, 1, 1, 0], [1, -1, 0, 1], [5, 5, 5, 5], [1, 1, 2, 0]], id="ties"),
    ],
)
def test_series_against_brute_force(tiers):
    model, observations, (filtered, smoothed, log_predictive) = tiny(tiers, [3, 0, 0, 2, 2, 3], 5)
    results = jc.filter(model, observations), jc.smooth(model, observations)
    for result, (mean, sd) in zip(results, (filtered, smoothed), strict=True):
        np.testing.assert_allclose((result.mean[:, 0] - mean) / sd, 0, atol=0.01)
        np.testing.assert_allclose(result.sd[:, 0] / sd, 1, atol=0.01)
        np.testing.assert_allclose(result.log_likelihood, log_predictive.sum(), atol=0.01)
    np.testing.assert_allclose(results[0].log_predictive, log_predictive, atol=0.01)


@pytest.mark.parametrize(
    ("tiers", "probability"), [([0, 1, 1, 2], 1 / 12), ([0, 1, 1, 1], 1 / 4), ([0, 1, 1, 1, 1, 1, 1, 2], 1 / 56)]
)
def test_ties_among_equals(tiers, probability):
    model = jc.DynamicProbit(np.zeros(1), *np.ones((3, 1, 1)), np.eye(len(tiers)))
    result = jc.filter(model, observed(np.zeros((1, len(tiers), 1)), [tiers], [0]))
    np.testing.assert_allclose(np.exp(result.log_likelihood), probability, rtol=0.01)


def test_empty_periods_only_predict():
    model, *data = series(3)
    result = jc.filter(model, observed(*data))
    assert result.log_predictive[1] == 0
    np.testing.assert_allclose(result.mean[1], model.transition @ result.mean[0])
    np.testing.assert_allclose(result.cov[1], model.transition @ result.cov[0] @ model.transition.T + model.drift_cov)
    nothing = jc.smooth(model, observed(*(part[:0] for part in data), n_periods=2))
    assert nothing.log_likelihood == 0
    np.testing.assert_allclose(nothing.mean[1], model.transition @ model.transition @ model.initial_mean)


@given(seed=st.integers(0, 1000))
def test_order_of_cases_and_alternatives_and_form_of_the_covariance(seed):
    model, covariates, tiers, period = series(3, seed=seed)
    rng = np.random.default_rng(seed)
    cases, alternatives = rng.permutation(len(period)), rng.permutation(3)
    differences = np.eye(3)[alternatives[1:]] - np.eye(3)[alternatives[0]]
    relabelled = replace(model, error_cov=differences @ model.error_cov @ differences.T)
    shuffled = observed(covariates[cases][:, alternatives], tiers[cases][:, alternatives], period[cases])
    assert_same(jc.filter(relabelled, shuffled), jc.filter(model, observed(covariates, tiers, period)))


def test_counts_repeat_and_weights_have_no_scale():
    model, *data = series(3)
    counts, weights = np.array([1, 3, 0, 2, 1, 1, 2]), np.array([1, 0.2, 3, 1, 0, 2, 1])
    repeated = [np.repeat(part, counts, 0) for part in data]
    assert_same(jc.filter(model, observed(*data, counts=counts)), jc.filter(model, observed(*repeated)))
    assert_same(
        jc.filter(model, observed(*data, counts=counts, weights=1e6 * weights)),
        jc.filter(model, observed(*repeated, weights=np.repeat(weights, counts))),
    )
    assert_same(
        jc.filter(model, observed(*data, weights=7.0 * (counts > 0))),
        jc.filter(model, observed(*data, counts=1 * (counts > 0))),
    )


def test_weights_give_the_sandwich_variance():
    """For a binary probit with only a constant, the estimate is the probit of the weighted share."""
    rng = np.random.default_rng(0)
    chosen, weights = rng.integers(0, 2, 4000), rng.exponential(size=4000)
    model = jc.DynamicProbit(np.zeros(1), [[100.0]], [[1.0]], [[0.0]], [[1.0]])
    result = jc.filter(
        model, jc.Observations.from_choices(np.tile([[0.0], [1.0]], (4000, 1, 1)), chosen, weights=weights)
    )
    share, slope = np.average(chosen, weights=weights), np.sqrt(2 * np.pi)
    np.testing.assert_allclose(result.mean[0], (share - 0.5) * slope, atol=1e-3)
    np.testing.assert_allclose(
        result.sd[0], slope * np.linalg.norm(weights * (chosen - share)) / weights.sum(), rtol=0.02
    )


def test_unavailable_covariates_are_ignored():
    model, covariates, tiers, period = series(3)
    tiers[0, np.argmax(tiers[0])] = -1
    spoiled = np.where(tiers[..., None] < 0, np.nan, covariates)
    assert_same(
        jc.filter(model, observed(spoiled, tiers, period)), jc.filter(model, observed(covariates, tiers, period))
    )


def test_a_long_period_is_cut_into_blocks_without_effect():
    model, covariates, tiers, period = series(3, sizes=(1500, 2, 40))
    observations = observed(covariates, tiers, period)
    assert observations.inequalities.longest > 1
    filtered, first_alone = (
        jc.filter(model, observations),
        jc.smooth(model, observed(covariates[:1500], tiers[:1500], period[:1500])),
    )
    np.testing.assert_allclose(filtered.mean[0], first_alone.mean[0], atol=1e-8)
    np.testing.assert_allclose(filtered.mean[-1], jc.smooth(model, observations).mean[-1], atol=1e-3)


def test_each_period_may_have_its_own_dynamics():
    model, covariates, tiers, period = series(3)
    transition, drift = model.transition, model.drift_cov
    skipping = replace(
        model,
        transition=np.stack([transition, transition @ transition]),
        drift_cov=np.stack([drift, transition @ drift @ transition.T + drift]),
    )
    short, long = (
        jc.smooth(skipping, observed(covariates, tiers, period // 2)),
        jc.smooth(model, observed(covariates, tiers, period)),
    )
    np.testing.assert_allclose(short.mean, long.mean[::2], atol=1e-6)
    np.testing.assert_allclose(short.cov, long.cov[::2], atol=1e-6)


def test_a_state_that_collapses_stays_finite():
    model, *data = series(3)
    result = jc.smooth(replace(model, transition=np.diag([1.0, 0.0]), drift_cov=np.zeros((2, 2))), observed(*data))
    np.testing.assert_allclose(result.mean[:, 1], 0, atol=1e-12)
    np.testing.assert_allclose(result.mean[0], result.mean[-1])


@pytest.mark.parametrize("count", [1, 30, 100_000])
@pytest.mark.parametrize(("prior_mean", "prior_variance"), [(0.0, 1e4), (-40.0, 1.0)], ids=["separated", "far tail"])
def test_hard_posteriors_converge(count, prior_mean, prior_variance):
    model = jc.DynamicProbit([prior_mean], [[prior_variance]], [[1.0]], [[0.0]], [[1.0]])
    result = jc.filter(model, jc.Observations.from_choices([[[0.0], [1.0]]], [1], counts=[count]))
    grid = np.linspace(-60, 600, 400_001)
    belief = softmax(count * log_ndtr(grid) - (grid - prior_mean) ** 2 / (2 * prior_variance))
    mean = belief @ grid
    assert abs(result.mean[0, 0] - mean) < 0.4 * np.sqrt(belief @ (grid - mean) ** 2)


def test_twenty_alternatives_recover_the_coefficients():
    rng = np.random.default_rng(0)
    truth, covariates = np.array([1.0, -0.5]), rng.normal(size=(60, 20, 2))
    tiers = np.minimum(np.argsort(np.argsort(-covariates @ truth - rng.normal(size=(60, 20)))), 5)
    model = jc.DynamicProbit(np.zeros(2), np.eye(2), np.eye(2), np.zeros((2, 2)), np.eye(20))
    result = jc.filter(model, observed(covariates, tiers, np.arange(60) % 2))
    assert (result.sd[-1] < 0.1).all()
    assert (np.abs(result.mean[-1] - truth) < 3 * result.sd[-1]).all()


@pytest.mark.parametrize("stands_still", [False, True])
def test_float32_stays_close_over_thousands_of_periods(stands_still):
    """A state that stands still forgets nothing, rounding errors included."""
    model, covariates, tiers, period = series(4, p=5, sizes=(8,) * 3000)
    model = replace(model, transition=np.eye(5), drift_cov=np.zeros((5, 5))) if stands_still else model
    double = jax.device_get(jc.filter(model, observed(covariates, tiers, period)))
    with jax.enable_x64(False):
        single = jc.filter(model, observed(covariates, tiers, period))
    chex.assert_type([single.mean, single.cov, single.log_likelihood], np.float32)
    np.testing.assert_allclose(np.array([single.mean - double.mean, single.sd - double.sd]) / double.sd, 0, atol=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"error_cov": np.ones((3, 3))}, "error_cov is not positive definite"),
        ({"initial_cov": -np.eye(2)}, "initial_cov is not positive definite"),
        ({"drift_cov": np.diag([0.1, -1e-6])}, "drift_cov is not positive definite or semidefinite"),
        ({"initial_mean": np.array([0, np.nan])}, r"initial_mean\[1\] is not finite"),
        ({"error_cov": np.eye(5)}, r"error_cov has shape \(5, 5\)"),
        ({"transition": np.ones((7, 2, 2))}, r"transition has shape \(7, 2, 2\)"),
    ],
)
def test_bad_models(changes, message):
    model, *data = series(3)
    with pytest.raises(ValueError, match=message):
        jc.filter(replace(model, **changes), observed(*data))


def test_failure_to_converge_raises():
    model, *data = series(2)
    with pytest.raises(jc.ConvergenceError, match="2 sweeps in period 0"):
        jc.filter(model, observed(*data), jc.EP(max_sweeps=2))


@pytest.mark.parametrize("name", ["ranked", "wide"])
def test_reference_posteriors(shared, name):
    case = np.load(shared / "reference" / "dynamic" / f"{name}.npz")
    model = jc.DynamicProbit(
        *(case[key] for key in ("initial_mean", "initial_cov", "transition", "drift_cov", "error_cov"))
    )
    result = jc.smooth(
        model, observed(case["covariates"], case["tiers"], case["period"], n_periods=len(case["smoother_mean"]))
    )
    np.testing.assert_allclose((result.mean - case["smoother_mean"]) / case["smoother_sd"], 0, atol=0.05)
    np.testing.assert_allclose(result.sd / case["smoother_sd"], 1, atol=0.05)


def test_each_wave_of_a_survey_keeps_its_own_sample_size():
    model, *data = series(3, sizes=(1500, 40))
    to_population = 1e6 / np.bincount(data[2])[data[2]]
    assert_same(jc.filter(model, observed(*data, weights=to_population)), jc.filter(model, observed(*data)))
