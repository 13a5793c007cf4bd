"""Several CPU devices, and two processes on loopback, against one device."""

import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import spread
from likelihoods import FORMULA, Market
from samples import series

import jaxchoice as jc
from jaxchoice.numerics.sharding import mesh_of, shard, sum_over_shards

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture(scope="module")
def devices():
    return jax.devices("cpu")


def assert_same(got, want):
    chex.assert_trees_all_close(jax.device_get(got), jax.device_get(want), rtol=1e-9, atol=1e-11)


def both(devices, sizes=(9, 0, 1, 30), **options):
    model, covariates, tiers, period = series(2, sizes=sizes)
    return model, *(
        jc.Observations.from_rankings(covariates, tiers, period=period, devices=where, **options)
        for where in (devices, None)
    )


def test_two_hosts_with_two_devices_each(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with ExitStack() as running:
        hosts = []
        for host in "01":
            hosts.append(subprocess.Popen([sys.executable, spread.__file__, port, host, tmp_path / host]))
            running.callback(hosts[-1].kill)
        want = spread.results() | spread.simulated_results()
        assert [host.wait(timeout=600) for host in hosts] == [0, 0]
    for host in "01":
        assert_same(dict(np.load(tmp_path / f"{host}.npz")), want)


def test_the_smoother_and_its_gradient(devices):
    model, *data = both(devices, weights=np.linspace(0.2, 3, 40))

    @jax.jit
    @jax.value_and_grad
    def value(model, observations):
        result = jc.smooth(model, observations)
        return result.log_likelihood + jnp.sin(result.mean).sum()

    assert_same(*(value(model, observations) for observations in data))


def test_a_batch_of_filters_and_the_static_posterior(devices):
    model, *data = both(devices)

    def means(observations):
        batch = jax.vmap(lambda scale: jc.filter(replace(model, drift_cov=scale * np.eye(2)), observations).mean)
        static = jc.bayesian_probit(model.initial_mean, model.initial_cov, model.error_cov, observations)
        return batch(np.array([0.1, 2])), static.mean

    assert_same(*map(means, data))


def test_each_device_holds_its_share_and_only_sums_cross(devices):
    model, observations, _ = both(devices, sizes=(600,) * 8)
    held = [float(part.data.sum()) for part in observations.inequalities.share.addressable_shards]
    assert held == [4800 / len(devices)] * len(devices)
    # A period's precision, shift and evidence; the smoother adds the gradient in the errors, for all periods at once.
    for infer, numbers in ((jc.filter, 4 + 2 + 1), (jc.smooth, 8 * (4 + 2 + 1 + 4))):
        program = jax.jit(infer).lower(model, observations).compile().as_text()
        assert re.findall(r"= (\S+?)\{\S* (all-[a-z-]+|collective-[a-z-]+)\(", program) == [
            (f"f64[{numbers}]", "all-reduce")
        ]


@pytest.mark.parametrize("members", [1, 11])
def test_population_ranks_with_a_batch_and_gradients(devices, members):
    rng = np.random.default_rng(0)
    utilities, weights = rng.normal(size=(2, members, 3)), rng.exponential(size=members)

    def ranks(utilities, devices):
        population = jc.Mixture(jc.NestedLogit(utilities, [[0], [1, 2]], np.array([1, 0.5])), weights)
        return jc.rank_probabilities(population, top=2, devices=devices)

    assert_same(ranks(utilities, devices), ranks(utilities, None))
    assert_same(*(jax.grad(lambda v, on=on: ranks(v, on)[0, 1, 1])(utilities) for on in (devices, None)))


def test_a_sum_over_shards_and_its_gradient(devices):
    rows, mesh = np.arange(12.0).reshape(6, 2), mesh_of(devices)

    def total(shared, rows):
        return sum_over_shards(lambda shared, own: (jnp.sum((own @ shared) ** 2), None), mesh, shared, rows)[0]

    got = jax.jit(jax.value_and_grad(total))(np.ones(2), shard(rows, mesh))
    assert_same(got, (np.sum(rows.sum(1) ** 2), 2 * rows.T @ rows.sum(1)))


def test_a_mixed_logit(devices):
    market = Market(2, people=40, each=30)
    data = market.observe(levels=(0, 1), time=market.rng.normal(size=(40, 1))[market.person]).data(person="person")
    fits = (
        jc.fit(FORMULA, data, "mixed", random={"time": "normal"}, draws=128, devices=on) for on in (devices[:2], None)
    )
    assert_same(*(fit.params.to_numpy() for fit in fits))


def test_a_dynamic_fit_of_a_table(devices):
    data = jc.ChoiceData.from_long(Market(2).observe(levels=(0, 1)).frame().eval("wave = case // 60"), time="wave")
    fits = (jc.fit("chosen ~ cost", data, "dynamic_probit", devices=on) for on in (devices, None))
    assert_same(*(fit.paths().to_numpy() for fit in fits))


def test_sampled_sites(devices):
    model, covariates, tiers, period = series(24, sizes=(50, 46))
    data = (jc.Observations.from_rankings(covariates, tiers, period=period, devices=on) for on in (devices, None))
    assert_same(*(jc.smooth(model, observations, jc.EP(points=16)).mean for observations in data))


def test_bad_requests(devices):
    model, observations, _ = both(devices)
    covariates, key = observations.covariates, jax.random.key(0)
    for call, message in [
        (lambda: both(2), "list of JAX devices"),
        (lambda: both(devices[:1] * 2), "must not repeat"),
        (lambda: jc.filter(model, observations, jc.ADF(), key), "runs on one device"),
        (lambda: jc.filtering_sun(model, observations, 0), "runs on one device"),
        (lambda: jc.rank_probabilities(jc.Logit(np.zeros(3)), devices=devices), "members of a Mixture"),
        (lambda: jax.jit(lambda x: jc.Observations.from_choices(x, [0] * 40, devices=devices))(covariates), "outside"),
    ]:
        with pytest.raises(jc.InputError, match=message):
            call()
