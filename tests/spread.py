"""Work that `test_sharding.py` runs on one device, on several, and as a script on each of two hosts."""

import sys
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
from jaxlib import _jax
from likelihoods import RANKED, Market
from samples import series

import jaxchoice as jc


def results(devices=None, host=0, n_hosts=1):
    """Each host takes a run of the cases, so the hosts differ in their periods, counts and numbers of rivals."""
    model, covariates, tiers, period = series(3, sizes=(70, 0, 45, 1, 30))
    rng = np.random.default_rng(0)
    tiers[np.arange(80), tiers[:80].argmax(1)] = -1
    counts, weights = 1 + (period == 4), rng.exponential(size=len(period))
    own = np.array_split(np.arange(len(period)), n_hosts)[host]

    def observed(**amounts):
        amounts = {name: amount[own] for name, amount in amounts.items()}
        return jc.Observations.from_rankings(
            covariates[own], tiers[own], period=period[own], devices=devices, **amounts
        )

    filtered = jc.filter(model, observed(counts=counts, weights=weights))
    learned = jc.learn(replace(model, error_cov=np.eye(3)), observed(counts=counts), ("error_cov", "drift_cov"))
    population = jc.Mixture(jc.Logit(5 * covariates[own, :, 0]), weights[own], tiers[own] >= 0)
    return {
        "filtered mean": filtered.mean,
        "filtered cov": filtered.cov,
        "log predictive": filtered.log_predictive,
        "smoothed mean": learned.smoothed.mean,
        "error cov": learned.model.error_cov,
        "drift cov": learned.model.drift_cov,
        "trace": learned.trace,
        "ranks": jc.rank_probabilities(population, devices=devices),
        **static_results(devices, host, n_hosts),
    }


def static_results(devices, host, n_hosts):
    """Each host takes some of the people. Only the first has a tie, and its cases weigh more."""
    market = Market(3).observe(levels=(0, 1, 2))
    market.tiers[:9] = np.minimum(market.tiers[:9], 1 - (market.tiers[:9] < 2))
    frame = market.frame().assign(weight=lambda rows: 1 + (rows.person < 110))
    data = jc.ChoiceData.from_long(frame[(frame.person >= 120) * (n_hosts - 1) == host], weights="weight")
    fit = jc.fit(RANKED, data, ranked=True, cluster="person", devices=devices)
    return {"params": fit.params.to_numpy(), "bse": fit.bse.to_numpy(), "criteria": np.array([fit.bic, fit.llnull])}


def simulated_results(devices=None, host=0, n_hosts=1):
    """Mixed logits of a panel and of lone cases. Some of those repeat, on one host and across both."""
    market = Market(3, people=150)
    frame = market.observe(cost=np.repeat(market.rng.normal(-1, 1, (150, 1)), 4, 0)).frame()
    copies = frame[frame.case < 250].eval("case = case + 1000").eval("person = person + 1001")
    frame, found = pd.concat([frame, copies]), {}
    own = frame[(frame.person % 3 == 0) * (n_hosts - 1) == host]
    for person in ("person", None):
        data = jc.ChoiceData.from_long(own, person=person)
        fit = jc.fit("chosen ~ cost + time", data, "mixed", random={"cost": "normal"}, devices=devices)
        found[f"by {person}"] = np.array([*fit.params, *fit.bse, fit.llf, fit.simulation_error])
    return found


if __name__ == "__main__":
    port, host, out = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_num_cpu_devices", 2)
    # Gloo would listen on the address of the machine's name, and JAX has no setting for that.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, host, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    np.savez(out, **results(jax.devices(), host, 2), **simulated_results(jax.devices(), host, 2))
