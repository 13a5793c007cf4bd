"""Do the bands of a dynamic fit cover, and is drift found only where there is some? Each data set is fitted anew."""

import argparse

import numpy as np
import pandas as pd

import jaxchoice as jc
from jaxchoice.numerics.differences import contrast_basis

FORMULA, MODES = "chosen ~ cost + time | income", np.array(["bus", "car", "rail"])
PERIODS, PER_PERIOD = 12, 120
PERIOD = np.repeat(np.arange(PERIODS), PER_PERIOD)
PLACE = np.arange(len(PERIOD)) % PER_PERIOD
# Each trip's household. Most make four trips in a period.
DESIGNS = {
    "independent trips": np.arange(len(PERIOD)),
    "one period": np.arange(len(PERIOD)) // 4,
    "one period, 3 households in each": np.arange(len(PERIOD)) // 40,
    "three periods in a row": 100 * (PLACE // 4) + (PERIOD + PLACE // 4) // 3,
    "three periods far apart": 100 * (PLACE // 4) + PERIOD % 4,
    "all periods": PLACE // 4,
    "all periods, one trip in each": PLACE,
}
# The share of the errors' variance that a household keeps from trip to trip.
HOUSEHOLD_SHARE = 0.5


def walk(rng, sd):
    """The default model's: a standard deviation of `sd` over the span, for orthonormal contrasts of the modes."""
    steps = sd * rng.normal(size=(PERIODS, 6)) / np.sqrt(PERIODS - 1)
    steps[0] = [0.3, -0.2, -1, -0.7, 0.4, -0.3]
    state = steps.cumsum(0)
    return state[:, :2] @ contrast_basis(3).T, state[:, 2:4], state[:, 4:] @ contrast_basis(3).T


def simulated(rng, household, sd):
    """A table, and its true coefficients as `[periods, parameters]`. Households' tastes are part of the unit errors."""
    constants, slopes, by_income = walk(rng, sd)
    household = np.unique(household, return_inverse=True)[1]
    attributes, income = rng.normal(size=(len(PERIOD), 3, 2)), rng.normal(size=(len(PERIOD), 1))[household]
    lasting, passing = rng.normal(size=(2, len(PERIOD), 3))
    errors = np.sqrt(HOUSEHOLD_SHARE) * lasting[household] + np.sqrt(1 - HOUSEHOLD_SHARE) * passing
    utility = constants[PERIOD] + (attributes * slopes[PERIOD, None]).sum(2) + income * by_income[PERIOD] + errors
    columns = {
        "case": np.arange(len(PERIOD))[:, None],
        "alt": MODES,
        "period": PERIOD[:, None],
        "household": household[:, None],
        "chosen": 1 * (utility == utility.max(1, keepdims=True)),
        "cost": attributes[..., 0],
        "time": attributes[..., 1],
        "income": income,
    }
    frame = pd.DataFrame({name: np.broadcast_to(value, utility.shape).ravel() for name, value in columns.items()})
    return frame, np.column_stack([constants[:, 1:] - constants[:, :1], slopes, by_income[:, 1:] - by_income[:, :1]])


def measured(frame, truth, cluster):
    fit = jc.fit(FORMULA, jc.ChoiceData.from_long(frame, time="period"), model="dynamic_probit", cluster=cluster)
    figures = {"drift found": fit.drift_test.loc["all terms", "p_value"] < 0.05}
    for kind in ("smoothed", "filtered"):
        paths = fit.paths(kind)
        figures[f"{kind} cover"] = np.mean(abs(paths["mean"] - truth.ravel()) < 1.96 * paths["sd"])
    return figures | {"constant's drift": fit.drift["Intercept:car"] * np.sqrt((PERIODS - 1) / 2)}


def run(design, sd, cluster, repeats):
    rows = [measured(*simulated(np.random.default_rng(seed), DESIGNS[design], sd), cluster) for seed in range(repeats)]
    figures = "   ".join(f"{name} {value:.3f}" for name, value in pd.DataFrame(rows).mean().items())
    print(f"{design:33} drift {sd:<5} cluster {cluster!s:10} {repeats} data sets   {figures}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "households"])
    parser.add_argument("--repeats", type=int, help="by default 500 for coverage, and 100 for households")
    options = parser.parse_args()
    independent, *dependent = DESIGNS
    if options.study == "coverage":
        for sd in (0.5, 0.15, 1.5, 0):
            run(independent, sd, None, options.repeats or 500)
        return
    for design in dependent:
        for sd, cluster in ((0, None), (0, "household"), (0.5, "household"), (1.5, "household")):
            run(design, sd, cluster, options.repeats or 100)


if __name__ == "__main__":
    main()
