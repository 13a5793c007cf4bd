"""Time the dynamic probit through arrays, tables and the command line, cold and warm."""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
import pandas as pd
from timing import describe_machine, report

import jaxchoice as jc

jax.config.update("jax_enable_x64", True)
LONDON = "chosen ~ cost | age10 + licence + car_ownership | travel_time"


def simulated(n_periods, per_period, n=4, p=12):
    rng = np.random.default_rng(n_periods)
    period = np.repeat(np.arange(n_periods), rng.poisson(per_period, n_periods))
    covariates = rng.uniform(-0.5, 0.5, (len(period), n, p))
    model = jax.device_put(
        jc.DynamicProbit(np.zeros(p), np.eye(p), 0.9 * np.eye(p), 0.2 * np.eye(p), 0.6 * np.eye(n - 1) + 0.4)
    )
    return model, jc.simulate(jax.random.key(0), model, covariates, period=period, n_periods=n_periods).observations


def time_arrays(baseline, task, n_periods, per_period):
    model, data = simulated(n_periods, per_period)
    ours = {"filter": jc.filter, "smooth": jc.smooth, "learn": jc.learn}[task]
    theirs = None
    if baseline and task != "smooth":
        prepared = baseline["prepare"](data.covariates, data.tiers, data.period, n_periods)

        def theirs():
            return baseline["ep_filter" if task == "filter" else "fit_error_cov"](vars(model), prepared)

    report(
        f"{task}, {n_periods} periods of {per_period}",
        lambda: ours(model, data),
        theirs,
        7,
    )


def time_tables(n_periods, per_period):
    _, data = simulated(n_periods, per_period, p=3)
    case, alt = np.indices(data.tiers.shape).reshape(2, -1)
    frame = pd.DataFrame(data.covariates.reshape(-1, 3), columns=["a", "b", "c"])
    frame = frame.assign(case=case, alt=alt, when=data.period[case], chosen=data.tiers.ravel() == 0)
    table = jc.ChoiceData.from_long(frame, time="when")
    fits = []
    size = f"{len(table.cases):,} choices"
    report(f"fit, {size}", lambda: fits.append(jc.fit("chosen ~ a + b + c", table, "dynamic_probit")), rounds=1)
    report(f"fit.predict, {size}", lambda: fits[0].predict(table).to_numpy(), rounds=1)
    report(f"fit.rank_probabilities, {size}", lambda: fits[0].rank_probabilities(table).to_numpy(), rounds=1)


def time_command(name, *arguments):
    """In fresh processes: first with an empty compilation cache, then with a filled one."""
    with tempfile.TemporaryDirectory() as folder:
        for state in ("empty", "filled"):
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", "jaxchoice", *arguments],
                env=os.environ | {"JAX_COMPILATION_CACHE_DIR": folder},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, f"{name} failed"
            seconds, memory = time.perf_counter() - start, usage.ru_maxrss / 2**20
            print(f"{name + ', ' + state + ' cache':58} {seconds:6.1f} s   {memory:.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", help="a Python file with prepare, ep_filter and fit_error_cov to compare with")
    parser.add_argument("--london", help="the London Passenger Mode Choice data, in long form")
    options = parser.parse_args()
    # A child's peak memory starts from its parent's, so the commands go first.
    with tempfile.TemporaryDirectory() as out:
        time_command("jaxchoice demo", "demo", "--out", out)
    if options.london:
        columns = "--case", "case", "--alternative", "alt", "--time", "month"
        time_command("jaxchoice fit, London", "fit", options.london, "--formula", LONDON, *columns, "--json")
    describe_machine()
    baseline = options.baseline and runpy.run_path(options.baseline)
    for job in (
        ("filter", 30, 12),
        ("filter", 60, 80),
        ("filter", 8, 4000),
        ("smooth", 60, 80),
        ("learn", 12, 20),
    ):
        time_arrays(baseline, *job)
    time_tables(12, 40)
    time_tables(24, 2000)
