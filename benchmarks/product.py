"""Time the whole product, each job in a fresh process, and write the figures as JSON and into docs/benchmarks.md."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jobs

ROOT = Path(__file__).resolve().parents[1]
LONDON = "chosen ~ cost | age10 + licence + car_ownership | travel_time"
COLUMNS = ["--case", "case", "--alternative", "alt"]
# A child's peak memory starts from its parent's, so this process makes no large data itself.
WRITE_TRIPS = "import jobs, sys; jobs.trips(int(sys.argv[1]), sys.argv[2]).to_csv(sys.argv[3], index=False)"


def measure_here(name):
    import jax

    jax.config.update("jax_enable_x64", True)
    prepare, *arguments = (jobs.ARRAYS | jobs.TABLES)[name]
    (run, judge), times = prepare(*arguments), []
    while len(times) < 2 or (len(times) < 10 and sum(times[1:]) < 1):
        start = time.perf_counter()
        result = jax.block_until_ready(run())
        times.append(time.perf_counter() - start)
    measure, value = judge(result)
    print(json.dumps({"cold": times[0], "warm": statistics.median(times[1:]), "accuracy": [measure, float(value)]}))


def spawn(arguments, cache=None):
    """A Python process's output, seconds and peak memory in GiB."""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=errors, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{arguments} failed:\n{errors.read().decode()}")
        return output.read().decode(), seconds, usage.ru_maxrss / 2**20


def measure_call(name):
    output, _, memory = spawn([__file__, "--here", name])
    return json.loads(output.splitlines()[-1]) | {"memory": memory}


def measure_command(arguments, model=None):
    """First with an empty compilation cache, and then with a filled one."""
    with tempfile.TemporaryDirectory() as cache:
        (_, cold, memory), (output, warm, _) = (spawn(["-m", "jaxchoice", *arguments], cache) for _ in range(2))
    accuracy = model and jobs.fit_error(model, *map(json.loads(output).get, ("params", "bse")))
    return {"cold": cold, "warm": warm, "memory": memory, "accuracy": accuracy}


def commands(folder, london):
    """Each job's name, and a function that measures it. Later ones use the fits that earlier ones saved."""

    def table(cases, model):
        if not (path := folder / f"{model}-{cases}.csv").exists():
            subprocess.run(
                [sys.executable, "-c", WRITE_TRIPS, str(cases), model, path], cwd=ROOT / "benchmarks", check=True
            )
        return path

    def fit(cases, model, *options):
        arguments = ["fit", table(cases, model), "--formula", jobs.FORMULA, *COLUMNS, "--model", model, *options]
        return measure_command([*arguments, "--json", "--save", folder / f"{model}.fit"], model)

    yield "`--help`", lambda: measure_command(["--help"])
    yield "`demo --out`", lambda: measure_command(["demo", "--out", folder / "demo"])
    yield "`fit`, logit, 500 cases", lambda: fit(500, "logit")
    yield "`fit`, logit, 250,000 cases", lambda: fit(250_000, "logit")
    yield "`fit`, dynamic_probit, 500 cases", lambda: fit(500, "dynamic_probit", "--time", "month")
    for name in ("predict", "ranks", "vote"):
        yield (
            f"`{name}`, logit, 5,000 cases",
            lambda name=name: measure_command([name, folder / "logit.fit", table(5000, "logit")]),
        )
    if london:
        arguments = ["fit", london, "--formula", LONDON, *COLUMNS, "--time", "month", "--json"]
        yield "`fit`, dynamic_probit, 81,086 London trips", lambda: measure_command(arguments)
        yield "The same, clustered by household", lambda: measure_command([*arguments, "--cluster", "household"])


def duration(seconds):
    return (
        f"{seconds:.1f} s"
        if seconds >= 1
        else f"{1e3 * seconds:.3g} ms"
        if seconds >= 0.1
        else f"{1e3 * seconds:.2g} ms"
    )


def markdown_row(name, figures):
    accuracy = "{} {:.2g}".format(*figures["accuracy"]) if figures["accuracy"] else ""
    times = " | ".join(duration(figures[state]) for state in ("cold", "warm"))
    return f"| {name} | {times} | {figures['memory']:.1f} GiB | {accuracy} |"


def write_page(results):
    tables = [
        "\n".join(
            [
                f"| {title} | Cold | Warm | Memory | Accuracy |",
                "|---" * 5 + "|",
                *map(markdown_row, rows, rows.values()),
            ]
        )
        for title, rows in results.items()
    ]
    page = ROOT / "docs/benchmarks.md"
    before, _, after = re.split(
        r"(?<=<!-- product -->\n)(.*)(?=<!-- end -->)", page.read_text("utf-8"), flags=re.DOTALL
    )
    page.write_text(before + "\n" + "\n\n".join(tables) + "\n\n" + after, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--london", type=Path, help="the London Passenger Mode Choice data, in long form")
    parser.add_argument("--only", help="a pattern for the jobs' names; the page is then left as it is")
    parser.add_argument("--json", type=Path, default=ROOT / "benchmark-output/product.json")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        measure_here(options.here)
        return
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        sections = {
            "Arrays": [(name, lambda name=name: measure_call(name)) for name in jobs.ARRAYS],
            "Tables": [(name, lambda name=name: measure_call(name)) for name in jobs.TABLES],
            "Command line": commands(Path(folder), options.london),
        }
        for title, section in sections.items():
            for name, measure in section:
                if re.search(options.only or "", f"{title}: {name}"):
                    results.setdefault(title, {})[name] = measure()
                    print(markdown_row(name, results[title][name]), flush=True)
    machine = spawn([Path(__file__).with_name("timing.py")])[0]
    options.json.parent.mkdir(exist_ok=True)
    options.json.write_text(json.dumps({"machine": machine.strip(), "results": results}, indent=1))
    if not options.only:
        write_page(results)


if __name__ == "__main__":
    main()
