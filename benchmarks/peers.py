"""jaxchoice beside xlogit and choix, each fit in a fresh process: `python benchmarks/peers.py DATA_FOLDER`.

It needs `pip install ".[peers]"`, and the files named in `JOBS`. A fit's time runs from a table in memory to estimates
with standard errors, compilation included. The process's time adds the imports and reading the file.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ELECTRICITY = ["pf", "cl", "loc", "wk", "tod", "seas"]
SWISS_MODES = ["train", "sm", "car"]


def table(path):
    import pandas as pd

    return pd.read_csv(path)


def our_fit(formula, data, **options):
    import jaxchoice as jc

    def run():
        result = jc.fit(formula, data(jc.ChoiceData), **options)
        assert (result.bse.to_numpy() > 0).all()
        return result.llf

    # Code loads on first use, which belongs to the imports.
    import jaxchoice.frames.fitting
    import jaxchoice.frames.static.fitting

    return run


def xlogit_fit(model, *arguments, **options):
    def run():
        model.fit(*arguments, verbose=0, **options)
        return model.loglikelihood

    return run


def london_ours(path):
    trips = table(path)
    formula = "chosen ~ cost | age10 + licence + car_ownership | travel_time"
    return our_fit(formula, lambda data: data.from_long(trips), base="walk")


def london_peer(path):
    from xlogit import MultinomialLogit

    trips = table(path).assign(constant=1.0)
    covariates = trips[["cost"]].copy()
    for mode in ("walk", "cycle", "pt", "drive"):
        for name in ["travel_time"] + ["constant", "age10", "licence", "car_ownership"] * (mode != "walk"):
            covariates[f"{name}:{mode}"] = trips[name] * (trips.alt == mode)
    return xlogit_fit(MultinomialLogit(), covariates, trips.chosen, list(covariates), trips.alt, trips.case)


def electricity_ours(path):
    rows, random = table(path), dict.fromkeys(ELECTRICITY, "normal")
    formula = f"chosen ~ {' + '.join(ELECTRICITY)} | 0"
    return our_fit(formula, lambda data: data.from_long(rows, person="id"), model="mixed", random=random)


def electricity_peer(path):
    from xlogit import MixedLogit

    rows = table(path)
    options = {"randvars": dict.fromkeys(ELECTRICITY, "n"), "panels": rows.id, "n_draws": 2000}
    return xlogit_fit(MixedLogit(), rows[ELECTRICITY], rows.chosen, ELECTRICITY, rows.alt, rows.case, **options)


def ballots_ours(path):
    return our_fit("rank ~ 1", lambda data: data.from_preflib(path, unranked="below"), ranked=True)


def ballots_peer(path):
    """choix has no top-k ballots and no counts, so each place of each ballot is one best choice. It gives no errors."""
    import choix

    lines = path.read_text().splitlines()
    everyone, choices = set(range(sum(line.startswith("# ALTERNATIVE NAME") for line in lines))), []
    for count, order in (line.split(":") for line in lines if not line.startswith("#")):
        ranked = [int(number) - 1 for number in order.split(",")]
        choices += int(count) * [(winner, [*everyone - {*ranked[: k + 1]}]) for k, winner in enumerate(ranked)]

    def run():
        estimate = choix.ilsr_top1(len(everyone), choices)
        return lambda: choix.log_likelihood_top1(choices, estimate)

    return run


def warmed(run):
    run()
    return run


def swissmetro_ours(path):
    import jaxchoice as jc

    varying = {name: {mode: f"{name}_{mode}" for mode in SWISS_MODES} for name in ("time", "cost")}
    available = {mode: f"{mode.upper()}_AV" for mode in SWISS_MODES}
    data = jc.ChoiceData.from_wide(table(path), choice="chosen", varying=varying, available=available)
    return warmed(our_fit("chosen ~ time + cost", lambda _: data, base="sm"))


def swissmetro_peer(path):
    import numpy as np
    from xlogit import MultinomialLogit

    wide = table(path)
    modes, cases = np.tile(SWISS_MODES, len(wide)), np.repeat(np.arange(len(wide)), 3)
    time_, cost, offered = (
        wide[[pattern.format(mode, mode.upper()) for mode in SWISS_MODES]].to_numpy().ravel()
        for pattern in ("time_{}", "cost_{}", "{1}_AV")
    )
    covariates, chosen = np.column_stack([modes == "train", modes == "car", time_, cost]), wide.chosen[cases] == modes
    names = ["train", "car", "time", "cost"]
    return warmed(xlogit_fit(MultinomialLogit(), covariates, chosen.to_numpy(), names, modes, cases, avail=offered))


JOBS = {
    "London logit": ("lpmc.csv.gz", london_ours, london_peer),
    "Electricity mixed logit": ("electricity.csv.gz", electricity_ours, electricity_peer),
    "Minneapolis top-k ballots": ("minneapolis2013.soi", ballots_ours, ballots_peer),
    "Swissmetro logit, second fit": ("swissmetro.csv.gz", swissmetro_ours, swissmetro_peer),
}


def run_here(folder, job, side):
    started = time.perf_counter()
    run = JOBS[job][1 + side](folder / JOBS[job][0])
    ready = time.perf_counter()
    value = run()
    done = time.perf_counter()
    print(json.dumps([done - ready, done - started, float(value() if callable(value) else value)]))


def run_fresh(folder, job, side):
    command = [sys.executable, __file__, str(folder), "--here", job, str(side)]
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of the jobs' names")
    parser.add_argument("--here", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        run_here(options.folder, options.here[0], int(options.here[1]))
        return
    print("| Fit | jaxchoice | Peer | Ratio | With imports | Log likelihood | The peer's |\n" + "|---" * 7 + "|")
    for job in (job for job in JOBS if options.only in job):
        rounds = [[run_fresh(options.folder, job, side) for side in (0, 1)] for _ in range(options.rounds)]
        ours, peer = (
            [statistics.median(part) for part in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
        )
        times = f"{ours[0]:.3g} s | {peer[0]:.3g} s | {ours[0] / peer[0]:.2f} | {ours[1]:.2g} s against {peer[1]:.2g} s"
        print(f"| {job} | {times} | {ours[2]:,.2f} | {peer[2]:,.2f} |", flush=True)


if __name__ == "__main__":
    main()
