"""Large data, long series, float32, batches and several devices, on whichever device JAX finds.

Each measurement is a function that returns its figures as a dictionary. The caller turns on `jax_enable_x64`.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import parallel_in_time
from timing import describe_machine, once

import jaxchoice as jc
from jaxchoice.dynamic.driver import kalman_smoother
from jaxchoice.numerics.gaussian import Information

N, P = 4, 12
MODEL = jc.DynamicProbit(np.zeros(P), np.eye(P), 0.99 * np.eye(P), 0.02 * np.eye(P), 0.6 * np.eye(N - 1) + 0.4)


def choices(sizes, seed=0):
    """Covariates, choices and periods from `MODEL`, drawn in pieces so that they are all the memory in use."""
    rng, period = np.random.default_rng(seed), np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    states = rng.normal(size=(len(sizes), P))
    for t in range(1, len(sizes)):
        states[t] = 0.99 * states[t - 1] + 0.02**0.5 * states[t]
    covariates, chosen = np.empty((len(period), N, P)), np.empty(len(period), np.int32)
    for start in range(0, len(period), 10_000):
        piece = slice(start, start + 10_000)
        covariates[piece] = rng.uniform(-0.5, 0.5, covariates[piece].shape)
        utilities = np.einsum("cnp,cp->cn", covariates[piece], states[period[piece]])
        utilities[:, 1:] += rng.multivariate_normal(np.zeros(N - 1), MODEL.error_cov, len(utilities))
        chosen[piece] = utilities.argmax(1)
    return covariates, chosen, period


def observed(covariates, chosen, period, **options):
    return jc.Observations.from_choices(covariates, chosen, period=period, **options)


def timed(run, rounds=3):
    return {"cold_s": once(run), "warm_s": statistics.median(once(run) for _ in range(rounds))}


def _peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def _large_filter(n_choices, n_periods):
    jax.config.update("jax_enable_x64", True)
    data, built = choices([n_choices // n_periods] * n_periods), []
    data_gb = sum(part.nbytes for part in data) / 1e9
    building = once(lambda: built.append(observed(*data)))
    filtering = once(lambda: jc.filter(MODEL, built[0]))
    figures = {"data_gb": data_gb, "peak_above_data_gb": _peak_gb() - data_gb, "build_s": building, "cold_s": filtering}
    if device := jax.devices()[0].memory_stats():
        figures["device_peak_gb"] = device["peak_bytes_in_use"] / 1e9
    return figures


def large_filter(n_choices=10_000_000, n_periods=1000):
    """In a fresh process, whose whole peak counts, Python and JAX included."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_large_filter, (n_choices, n_periods))


def growth():
    """The filter's warm time as the choices and the periods grow, and with one huge period among small ones."""
    layouts = {
        "100 periods of 1,000": [1000] * 100,
        "100 periods of 10,000": [10_000] * 100,
        "1,000 periods of 1,000": [1000] * 1000,
        "2,000 periods of 10": [10] * 2000,
        "20,000 periods of 10": [10] * 20_000,
        "1 period of 200,000": [200_000],
        "2,000 periods of 10 and 1 of 200,000": [10] * 1000 + [200_000] + [10] * 1000,
    }
    figures = {}
    for name, sizes in layouts.items():
        observations = observed(*choices(sizes))
        seconds = timed(lambda data=observations: jc.filter(MODEL, data), rounds=1)["warm_s"]
        figures[name] = {"warm_s": seconds, "us_per_choice": 1e6 * seconds / sum(sizes)}
    return figures


def single_precision(n_periods=5000, per_period=50):
    """The largest gap between float32 and float64 in a mean or a standard deviation, in standard deviations."""
    data, figures = choices([per_period] * n_periods), {}
    for infer in (jc.filter, jc.smooth):
        double = jax.device_get(infer(MODEL, observed(*data)))
        with jax.enable_x64(False):
            single = jax.device_get(infer(MODEL, observed(*data)))
        gaps = np.array([single.mean - double.mean, single.sd - double.sd]) / double.sd
        figures[f"{infer.__name__}_gap_sd"] = float(np.abs(gaps).max())
    return figures


def batched_series(n_series=64, n_periods=50, per_period=20):
    """Many small series under `vmap`, against one after another."""
    series = [observed(*choices([per_period] * n_periods, seed)) for seed in range(n_series)]
    stacked = jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *series))
    together = jax.jit(jax.vmap(lambda observations: jc.filter(MODEL, observations).mean))
    return {
        "vmap": timed(lambda: together(stacked)),
        "loop": timed(lambda: [jc.filter(MODEL, observations).mean for observations in series]),
    }


def batched_models(n_models=64, n_periods=50, per_period=20):
    """One series under many drifts."""
    observations = observed(*choices([per_period] * n_periods))
    drifts = np.geomspace(0.1, 10, n_models)[:, None, None] * MODEL.drift_cov
    run = jax.jit(jax.vmap(lambda drift: jc.filter(replace(MODEL, drift_cov=drift), observations).log_likelihood))
    return timed(lambda: run(drifts))


def parallel_smoother(lengths=(100, 1000, 10_000)):
    """One Gaussian pass of the smoother, period by period as the product runs it, and parallel in time."""
    figures, rng, model = {}, np.random.default_rng(0), jax.device_put(MODEL)
    in_turn, at_once = jax.jit(lambda *given: kalman_smoother(*given)[0]), jax.jit(parallel_in_time.smoothed)
    for length in lengths:
        design = rng.normal(size=(length, P, 10))
        sites = jax.device_put(Information(design @ design.mT, rng.normal(size=(length, P))))
        times = {"sequential": timed(partial(in_turn, model, sites)), "parallel": timed(partial(at_once, model, sites))}
        gaps = jax.tree.map(lambda a, b: float(abs(a - b).max()), in_turn(model, sites), at_once(model, sites))
        figures[f"{length} periods"] = times | {"gap": max(gaps)}
    return figures


def particle_filter(particles=100_000, n_periods=10, per_period=10):
    observations, method = observed(*choices([per_period] * n_periods)), jc.ParticleFilter(particles)
    model = replace(MODEL, transition=0.5 * np.eye(P), drift_cov=0.25 * np.eye(P))  # with less drift, they collapse
    return timed(lambda: jc.filter(model, observations, method, jax.random.key(0)), rounds=1)


def batched_ranks(n_models=1_000_000, n_alternatives=8):
    population = jc.Mixture(jc.Logit(np.random.default_rng(0).normal(size=(n_models, n_alternatives))))
    return timed(lambda: jc.rank_probabilities(population))


def sharded(n_periods=20, per_period=20_000):
    """The filter on all devices, against the first alone. `JAX_NUM_CPU_DEVICES=2` splits a CPU in two."""
    data = choices([per_period] * n_periods)
    alone, spread = observed(*data), observed(*data, devices=jax.devices())
    one, every = (jc.filter(MODEL, observations) for observations in (alone, spread))
    return {
        "devices": jax.device_count(),
        "one_warm_s": timed(lambda: jc.filter(MODEL, alone))["warm_s"],
        "all_warm_s": timed(lambda: jc.filter(MODEL, spread))["warm_s"],
        "gap_sd": float(np.max(np.abs(np.asarray(every.mean) - np.asarray(one.mean)) / np.asarray(one.sd))),
    }


# A child's peak memory starts from its parent's, so `large_filter` goes first.
MEASUREMENTS = {
    measure.__name__: measure
    for measure in (
        large_filter,
        growth,
        single_precision,
        batched_series,
        batched_models,
        parallel_smoother,
        particle_filter,
        batched_ranks,
        sharded,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    names = parser.parse_args().only
    jax.config.update("jax_enable_x64", True)
    for name in names:
        print(name, json.dumps(MEASUREMENTS[name](), indent=2), flush=True)
    describe_machine()
