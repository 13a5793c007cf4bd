import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_gradient_matches
from samples import covariance, series

import jaxchoice as jc
from jaxchoice.numerics import linear, small

pytestmark = pytest.mark.usefixtures("quick_compilation")


@given(st.integers(0, 10**6))
def test_stacks_against_numpy(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 3, 5, 5)), rng.normal(size=(2, 3, 5, 2))
    a[..., 0, 0] = 0
    x, log_det, sign = linear.solve(a, b)
    np.testing.assert_allclose(x, np.linalg.solve(a, b), rtol=1e-7)
    np.testing.assert_allclose([sign, log_det], np.linalg.slogdet(a), atol=1e-10)
    np.testing.assert_allclose(linear.cholesky(a @ a.mT), np.linalg.cholesky(a @ a.mT), atol=1e-7)
    shared = jax.vmap(linear.solve, (None, 0))(a[0, 0], b[0])[0]
    np.testing.assert_allclose(shared, np.linalg.solve(a[0, 0], b[0]), rtol=1e-7)


@pytest.mark.parametrize("size", [3, 7, 20])
def test_a_definite_matrix_times_a_diagonal_one_needs_no_pivoting(size):
    rng = np.random.default_rng(size)
    a, x = covariance(rng, size) * np.geomspace(1e-6, 1, size), rng.normal(size=size)
    np.testing.assert_allclose(small.solve(a, x, pivoting=False), np.linalg.solve(a, x), rtol=1e-9)


def test_first_and_second_derivatives():
    rng = np.random.default_rng(0)
    point = rng.normal(size=(2, 4, 4)), rng.normal(size=(2, 4, 3)), np.stack([covariance(rng, 4)] * 2)

    def value(point):
        return sum(jnp.sin(part).sum() for part in (*linear.solve(*point[:2]), linear.cholesky(point[2])))

    assert_gradient_matches(jax.jit(value), point)
    assert_gradient_matches(jax.jit(lambda point: sum(jnp.cos(part).sum() for part in jax.grad(value)(point))), point)


def test_a_cpu_factorises_one_matrix_at_a_time_and_a_gpu_all_at_once():
    """Two batched calls at once would deadlock a CPU with two cores."""
    model, covariates, tiers, period = series(6)
    observations = jc.Observations.from_rankings(covariates, tiers, period=period, weights=1.0 + period)
    batch = jax.jit(jax.vmap(lambda model: jc.smooth(model, observations).mean))
    traced = batch.trace(jax.tree.map(lambda part: np.stack([part] * 3), model))

    def ranks(platform, library):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        return {shape.count("x") for shape in re.findall(rf"custom_call @{library}.* : \(tensor<(\w+)>", text)}

    assert ranks("cpu", "lapack") == {2}
    assert max(ranks("cuda", "cusolver")) > 2
