"""Small jobs are mostly compilation, so it is counted here, and never timed."""

import re
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from samples import series

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")


def problem(sizes, seed):
    """With a drift for each period, as tables have."""
    model, covariates, tiers, period = series(2, sizes=sizes, seed=seed)
    model = replace(model, drift_cov=np.linspace(1, 2, len(sizes))[:, None, None] * model.drift_cov)
    return model, jc.Observations.from_rankings(covariates, tiers, period=period)


@pytest.mark.parametrize(
    ("run", "programs"),
    [
        (jc.filter, 1),
        (jc.smooth, 1),
        (lambda *given: jc.learn(*given, "drift_cov", progress=lambda *_: None).smoothed, 2),
    ],
    ids=["filter", "smooth", "learn"],
)
def test_data_of_a_similar_size_compiles_nothing(compilations, run, programs):
    run(*problem([40] * 37, seed=0))
    assert len(compilations) == programs
    for seed, sizes in enumerate(([45] * 33, [44] * 40, [38, 0, *[41] * 34]), 1):
        assert len(run(*problem(sizes, seed)).mean) == len(sizes)
    assert len(compilations) == programs


def test_new_values_compile_nothing_for_ranks_and_votes(compilations):
    def run(seed):
        population = jc.Mixture(jc.Logit(np.random.default_rng(seed).normal(size=(50, 4))))
        return jc.rank_probabilities(population), jc.expected_borda(population)

    run(0)
    assert compilations
    compilations.clear()
    run(1)
    assert not compilations


def test_idle_periods_do_not_overflow():
    """Three periods are padded to eight, over which this state would grow beyond float64."""
    model, covariates, tiers, period = series(2, sizes=(4, 0, 0))
    explosive = replace(model, initial_cov=1e-60 * np.eye(2), transition=1e30 * np.eye(2), drift_cov=np.zeros((2, 2)))
    observations = jc.Observations.from_rankings(covariates, tiers, period=period, n_periods=3)
    result = jc.filter(replace(explosive, initial_mean=np.zeros(2)), observations)
    np.testing.assert_allclose(result.cov[2], 1e120 * result.cov[0])


def test_the_filter_is_a_small_program():
    """XLA's time follows the size of the program."""
    model, covariates, tiers, period = series(4)
    observations = jc.Observations.from_rankings(covariates, tiers, period=period)
    assert jax.jit(lambda: jc.filter(model, observations)).lower().as_text().count("\n") < 4500


def test_a_huge_period_is_swept_in_place():
    """A copy of its sites inside a loop would make the time quadratic."""
    model, covariates, tiers, period = series(4, sizes=(5000, *[3] * 99))
    observations = jc.Observations.from_rankings(covariates, tiers, period=period)
    data, program = observations.inequalities, jax.jit(jc.filter).lower(model, observations).compile().as_text()
    sites = rf"= f64\[({data.longest}|{len(data.share)}),3,3,{data.share.shape[1]}\]\S* "
    loops = program.partition("\nENTRY")[0]
    assert re.search(sites, loops)
    assert not re.search(sites + "copy", loops)


def test_filtering_imports_no_optimiser_and_no_statistics():
    script = "import sys, jaxchoice as jc; jc.filter; assert not {'optax', 'scipy.stats', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
