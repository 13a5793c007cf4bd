"""How often a static fit's 95% intervals hold the truth: `python benchmarks/intervals.py [--sets 500] [MODEL ...]`."""

import argparse

import numpy as np
import pandas as pd

import jaxchoice as jc

MODES = np.array(["bus", "car", "rail"])
COEFFICIENTS = {"Intercept:car": 0.5, "Intercept:rail": -0.2, "cost": -1.0, "time": -0.6}
PEOPLE, EACH = 300, 4


def logit(rng, time):
    return rng.gumbel(size=time.shape)


def nested(rng, time):
    """Bus and rail share a scale of a half, for which the positive stable law is Lévy's."""
    shared = -np.log(2 * rng.normal(size=(len(time), 1)) ** 2) / 2
    return np.where(MODES == "car", 1, 0.5) * rng.gumbel(size=time.shape) + (MODES != "car") * shared


def mixed(rng, time):
    return logit(rng, time) + 0.8 * rng.normal(size=(PEOPLE, 1)).repeat(EACH, 0) * time


def probit(rng, time):
    return rng.normal(size=(len(time), 2)) @ np.array([[0, 0], [1, 0], [0.4, 0.9]]).T


def repeated(rng, time):
    """Three quarters of a person's errors are the same in all of their cases."""
    kept = rng.random((len(time), 1)) < 0.75
    return np.where(kept, rng.gumbel(size=(PEOPLE, 3)).repeat(EACH, 0), logit(rng, time))


# Each design's errors, the options of its fit, and the true values of its own parameters.
DESIGNS = {
    "logit": (logit, {}, {}),
    "clustered": (repeated, {"cluster": "person"}, {}),
    "nested": (nested, {"model": "nested", "nests": {"public": ["bus", "rail"]}}, {"lambda:public": 0.5}),
    "mixed": (mixed, {"model": "mixed", "random": {"time": "normal"}}, {"sd:time": 0.8}),
    "probit": (probit, {"model": "probit"}, {"chol:rail:car": 0.4, "chol:rail:rail": 0.9}),
}


def simulate(rng, errors):
    cost, time = rng.normal(size=(2, PEOPLE * EACH, 3))
    car, rail, by_cost, by_time = COEFFICIENTS.values()
    utility = [0, car, rail] + by_cost * cost + by_time * time + errors(rng, time)
    case = np.arange(len(cost)).repeat(3)
    chosen = (utility == utility.max(1, keepdims=True)).ravel()
    columns = {"case": case, "person": case // EACH, "alt": np.tile(MODES, len(cost)), "chosen": chosen}
    return jc.ChoiceData.from_long(pd.DataFrame(columns).assign(cost=cost.ravel(), time=time.ravel()), person="person")


def covered(seed, errors, options, own):
    fit = jc.fit("chosen ~ cost + time", simulate(np.random.default_rng(seed), errors), **options)
    truth, intervals = pd.Series(COEFFICIENTS | own), fit.conf_int()
    if "random" not in options:
        truth["value of time"] = -COEFFICIENTS["time"] / COEFFICIENTS["cost"]
        intervals.loc["value of time"] = fit.willingness_to_pay("cost", ["time"]).iloc[0]
    return truth.between(intervals["lower"], intervals["upper"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--sets", type=int, default=500)
    options = parser.parse_args()
    for name in options.designs:
        rates = 100 * pd.DataFrame([covered(seed, *DESIGNS[name]) for seed in range(options.sets)]).mean()
        print(f"{name}: {rates.min():.1f}% to {rates.max():.1f}%  {rates.round(1).to_dict()}", flush=True)


if __name__ == "__main__":
    main()
