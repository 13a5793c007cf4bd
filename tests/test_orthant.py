import json

import chex
import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_gradient_matches, one_factor_cov
from samples import covariance
from scipy.special import log_ndtr, logsumexp, ndtri

import jaxchoice as jc
from jaxchoice.numerics import normal, orthant

pytestmark = pytest.mark.usefixtures("quick_compilation")
POINTS = np.array([-1e4, -300, -37.6, -25.01, -24.99, -13.2, -6.01, -5.99, -1, 0, 2, 9])


def one_factor_log_orthant(mean, sd, loading):
    """Given the factor, the entries are independent."""
    factor, step = np.linspace(-150, 150, 120_001, retstep=True)
    terms = log_ndtr((mean + factor[:, None] * loading) / sd).sum(1) - factor**2 / 2
    return logsumexp(terms) + np.log(step / np.sqrt(2 * np.pi))


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-9), (np.float32, 3e-4)])
def test_normal_tails(dtype, rtol):
    x = POINTS.astype(dtype)
    with mpmath.workdps(60):
        rates = [(mpmath.npdf(value) / mpmath.ncdf(value), value) for value in map(mpmath.mpf, x.tolist())]
        want = [[mpmath.log(mpmath.ncdf(value)), rate, rate * (rate + value)] for rate, value in rates]
    got = jnp.stack([normal.log_cdf(jnp.asarray(x)), *normal.hazard(jnp.asarray(x))], 1)
    chex.assert_type(got, dtype)
    np.testing.assert_allclose(got, np.array(want, float), rtol=rtol, atol=1e-18)


@pytest.mark.parametrize("upper", [1e-6, 0.3, 0.999])
def test_truncated_quantile_inverts_the_tail(upper):
    x = jnp.asarray(POINTS[1:])
    quantile = normal.truncated_quantile(x, jnp.asarray(upper))
    np.testing.assert_allclose(log_ndtr(-quantile) - log_ndtr(x), np.log(upper), rtol=1e-6)


@pytest.mark.parametrize(("dtype", "least", "tolerance"), [(np.float64, 1e-163, 2e-14), (np.float32, 1e-30, 2e-6)])
def test_the_normal_quantile_everywhere(dtype, least, tolerance):
    upper = 1 - np.geomspace(np.finfo(dtype).eps, 0.5, 500)
    p = np.concatenate([np.geomspace(least, 0.5, 2000), upper, [np.nan]]).astype(dtype)
    np.testing.assert_allclose(normal.quantile(p), ndtri(p.astype(float)), rtol=tolerance, atol=tolerance)


def test_the_normal_distribution_function_everywhere():
    x = np.linspace(-37, 9, 4601)
    with mpmath.workdps(30):
        want = np.array([mpmath.ncdf(value) for value in x], float)
    # Squaring x rounds the exponent.
    np.testing.assert_array_less(np.abs(normal.cdf(x) / want - 1), 1e-15 * (2 + x * x / 4))
    np.testing.assert_array_equal(normal.cdf(np.array([-np.inf, np.nan, np.inf])), [0, np.nan, 1])


def test_normal_derivative_rules():
    assert_gradient_matches(lambda x: normal.cdf(x).sum() + jnp.sin(jnp.stack(normal.hazard(x))).sum(), POINTS[1:])
    assert_gradient_matches(lambda x: normal.log_cdf(x).sum(), POINTS[1:])
    assert_gradient_matches(lambda x: normal.truncated_quantile(x, jnp.asarray(0.2)).sum(), POINTS[1:])


@pytest.mark.parametrize(("d", "atol"), [(1, 1e-9), (2, 1e-6), (3, 1e-5), (4, 1e-3), (7, 5e-3), (20, 1e-2)])
@given(seed=st.integers(0, 10**6), distance=st.sampled_from([0.5, 2, 10]))
def test_against_one_dimensional_integrals(d, atol, seed, distance):
    rng = np.random.default_rng(seed)
    mean, sd, loading = distance * (rng.normal(size=d) - 0.5), rng.uniform(0.4, 1.5, d), rng.normal(size=d)
    got = jc.log_orthant(mean, one_factor_cov(sd, loading))
    np.testing.assert_allclose(got, one_factor_log_orthant(mean, sd, loading), atol=atol)


@given(seed=st.integers(0, 10**6))
def test_nearly_singular_covariances(seed):
    rng = np.random.default_rng(seed)
    mean, sd, loading = rng.normal(size=3), rng.uniform(0.05, 0.3, 3), rng.choice([-1, 1], 3)
    got = jc.log_orthant(mean, one_factor_cov(sd, loading))
    np.testing.assert_allclose(got, one_factor_log_orthant(mean, sd, loading), atol=1e-4)


def test_centred_trivariate_has_a_closed_form():
    cov = covariance(np.random.default_rng(1), 3)
    correlations = (cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov))))[np.triu_indices(3, 1)]
    want = 1 / 8 + np.arcsin(correlations).sum() / (4 * np.pi)
    np.testing.assert_allclose(np.exp(jc.log_orthant(np.zeros(3), cov)), want, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 6])
def test_gradients_are_those_of_the_value(d):
    rng = np.random.default_rng(d)
    mean = rng.normal(size=(5, d)) - np.array([[0], [1], [3], [8], [40]])
    assert_gradient_matches(lambda point: jc.log_orthant(*point).sum(), (mean, covariance(rng, d)))


def test_second_derivatives_in_the_body_and_the_tail():
    rng = np.random.default_rng(0)
    mean, cov = rng.normal(size=(2, 3)) - np.array([0, 0, 9]), np.stack([covariance(rng, 2)] * 3)

    @jax.jit
    def scrambled(point):
        terms = orthant.orthant_terms(point[0], point[1].T, jnp.ones((2, 3), int), False, 256)
        return sum(jnp.sin(term).sum() for term in terms)

    assert_gradient_matches(scrambled, (mean, cov))


def test_batches_broadcast_and_vmap_agrees():
    rng = np.random.default_rng(0)
    mean, cov = 4 * rng.normal(size=(700, 2, 2)), np.stack([covariance(rng, 2) for _ in range(2)])
    together = jc.log_orthant(mean, cov)
    chex.assert_shape(together, (700, 2))
    np.testing.assert_allclose(jax.vmap(jc.log_orthant, (0, None))(mean, cov), together, rtol=1e-10, atol=1e-14)


def test_float32_is_right_to_its_accuracy():
    rng = np.random.default_rng(0)
    mean, cov = 5 * rng.normal(size=(50, 3)), covariance(rng, 3)
    single = jc.log_orthant(mean.astype(np.float32), cov.astype(np.float32))
    chex.assert_type(single, np.float32)
    np.testing.assert_allclose(single, jc.log_orthant(mean, cov), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mean", [[1e20, 0, 0], [-300, -290, -310, -300, -280]])
def test_float32_gradients_far_out(mean):
    mean, cov, gradient = np.array(mean, float), np.eye(len(mean)) + 0.3, jax.jit(jax.grad(jc.log_orthant))
    np.testing.assert_allclose(
        gradient(mean.astype(np.float32), cov.astype(np.float32)), gradient(mean, cov), rtol=1e-3
    )


@pytest.mark.parametrize(
    ("mean", "cov", "message"),
    [
        ([0, 0], [np.eye(2), [[1, 2], [2, 1]]], r"cov\[1\] is not positive definite"),
        ([0, 0], [[1, 0.5], [0, 1]], "not symmetric"),
        ([0, np.nan], np.eye(2), r"mean\[1\] is not finite"),
        ([0, 0, 0], np.eye(2), r"\(3,\) and \(2, 2\)"),
    ],
)
def test_bad_input(mean, cov, message):
    with pytest.raises(ValueError, match=message):
        jc.log_orthant(mean, cov)


@pytest.mark.parametrize("cov", [[[1, 2], [2, 1]], [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]])
def test_bad_covariance_under_jit_is_nan(cov):
    assert np.isnan(jax.jit(jc.log_orthant)(np.ones(len(cov)), np.array(cov, float)))


def test_reference_integrals(shared):
    cases = [case for case in json.loads((shared / "reference/orthants.json").read_text()) if len(case["mean"]) == 3]
    mean, cov, want = (np.array([case[key] for case in cases]) for key in ("mean", "cov", "log_probability"))
    np.testing.assert_allclose(jc.log_orthant(mean, cov), want, atol=1e-6)
