"""The experiments of Rimella, Fasano and Rebaudo: Tables 1 and 2, their filtered paths, and EM on 50 data sets."""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from timing import describe_machine

import jaxchoice as jc

jax.config.update("jax_enable_x64", True)
FILTERS = {
    "exact": jc.ExactSUN(),
    "EP": jc.EP(),
    "ADF": jc.ADF(),
    "particles": jc.ParticleFilter(),
    "optimal": jc.ParticleFilter(proposal="optimal"),
    "bootstrap": jc.ParticleFilter(proposal="bootstrap"),
}
NAMES = [f"intercept {j}" for j in (1, 2, 3)] + [f"person {k}: {j}" for j in (1, 2, 3) for k in (1, 2)]
NAMES += [f"attribute {k}" for k in (1, 2, 3)]


def banded(size, diagonal, beside):
    band = np.diag(beside * (-1.0) ** np.arange(size - 1), 1)
    return diagonal * np.eye(size) + band + band.T


MODEL = jc.DynamicProbit(np.zeros(12), 5 * np.eye(12), banded(12, 0.5, 0.25), np.eye(12) / 4, banded(3, 1, 0.5))


def design(rng, n_periods, per_period):
    """Three intercepts, two person covariates for each alternative but the first, and three attributes."""
    period = np.repeat(np.arange(n_periods), rng.poisson(per_period, n_periods))
    person, attributes = rng.uniform(-0.5, 0.5, (len(period), 1, 2)), rng.uniform(-0.5, 0.5, (len(period), 3, 3))
    own = [np.broadcast_to(np.eye(3), attributes.shape), np.kron(np.eye(3), person), attributes]
    return np.pad(np.concatenate(own, -1), ((0, 0), (1, 0), (0, 0))), period


def timed(run):
    start = time.perf_counter()
    return jax.block_until_ready(run()), time.perf_counter() - start


def table(number, n_periods, per_period, out):
    covariates, period = design(np.random.default_rng(number), n_periods, per_period)
    observations, states = jc.simulate(jax.random.key(number), MODEL, covariates, period=period, n_periods=n_periods)
    print(
        f"\nTable {number}: {n_periods} periods of {per_period}. Errors are the largest over all periods, in exact sd."
    )
    print(f"{'':10} {'cold s':>8} {'warm s':>8} {'mean':>6} {'sd':>6} {'log lik':>9} {'least ESS':>10}")
    results = {}
    for name, method in FILTERS.items():
        runs = [
            timed(lambda m=method, s=seed: jc.filter(MODEL, observations, m, jax.random.key(s))) for seed in range(2)
        ]
        # The first exact run is the reference, so the second shows the reference's own noise.
        results[name], exact = runs[1][0], results.setdefault("reference", runs[0][0])
        errors = [
            np.abs((getattr(results[name], part) - getattr(exact, part)) / exact.sd).max() for part in ("mean", "sd")
        ]
        ess = (
            ""
            if name == "EP"
            else f"{results[name].ess.min():.0f}" + " collapsed" * bool(results[name].collapsed.any())
        )
        print(f"{name:10} {runs[0][1]:8.2f} {runs[1][1]:8.3f} {errors[0]:6.2f} {errors[1]:6.2f}", end=" ")
        print(f"{results[name].log_likelihood:9.2f} {ess:>10}", flush=True)
    draw_paths(results, states, out / f"table{number}.png")


def draw_paths(results, states, path):
    figure = Figure((13, 8), layout="constrained")
    styles = {"EP": ("#0072B2", "-"), "ADF": ("#D55E00", "--"), "particles": ("#009E73", ":")}
    for k, ax in enumerate(figure.subplots(4, 3, sharex=True).ravel()):
        mean, sd = results["exact"].mean[:, k], results["exact"].sd[:, k]
        ax.fill_between(range(len(mean)), mean - 1.96 * sd, mean + 1.96 * sd, color="0.85", label="exact, 95%")
        ax.plot(states[:, k], "k.", markersize=4, label="truth")
        for name, (colour, dashes) in styles.items():
            ax.plot(results[name].mean[:, k], dashes, color=colour, label=name)
        ax.locator_params(axis="x", integer=True)
        ax.set_title(NAMES[k], fontsize="medium")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.supxlabel("period")
    figure.savefig(path, dpi=90)


def em_experiment():
    covariates, period = design(np.random.default_rng(0), 10, 15)
    data = [jc.simulate(jax.random.key(seed), MODEL, covariates, period=period).observations for seed in range(50)]
    start = replace(MODEL, error_cov=np.eye(3))
    print("\nThe error covariance of 50 data sets with the same covariates")
    for method in ("em", "lbfgs"):
        _, first = timed(lambda m=method: jc.learn(start, data[0], method=m))
        fits, seconds = timed(lambda m=method: [jc.learn(start, each, method=m) for each in data])
        errors = np.array([fit.model.error_cov for fit in fits]) - MODEL.error_cov
        print(
            f"{method:6} first {first:.1f} s, all 50 warm {seconds:.1f} s, rmse {np.sqrt(np.mean(errors**2)):.2f},"
            f" largest bias {np.abs(errors.mean(0)).max():.2f}, {sum(fit.converged for fit in fits)} converged,"
            f" median {np.median([fit.evaluations for fit in fits]):.0f} evaluations"
        )


def expedia_shape():
    rng = np.random.default_rng(0)
    truth = jc.DynamicProbit(np.zeros(13), np.eye(13), 0.99 * np.eye(13), 0.0199 * np.eye(13), (np.eye(10) + 1) / 2)
    covariates, period = rng.uniform(-0.5, 0.5, (1630, 11, 13)), rng.integers(122, size=1630)
    observations = jc.simulate(jax.random.key(0), truth, covariates, period=period, n_periods=122).observations
    times = [timed(lambda: jc.filter(truth, observations))[1] for _ in range(2)]
    fit, seconds = timed(lambda: jc.learn(replace(truth, error_cov=np.eye(10)), observations))
    print(
        f"\n11 alternatives, 13 coefficients, 1,630 choices: filter cold {times[0]:.1f} s, warm {times[1]:.1f} s;",
        end=" ",
    )
    print(f"learn cold {seconds:.0f} s, {fit.evaluations} evaluations, converged {fit.converged}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("benchmark-output"), help="the folder for the figures")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", ".* collapsed")  # the tables say so
    describe_machine()
    table(1, 20, 10, out)
    table(2, 50, 50, out)
    em_experiment()
    expedia_shape()
