"""What the benchmarks share."""

import os
import platform
import statistics
import time

import jax


def describe_machine():
    device = jax.devices()[0]
    print(f"{os.cpu_count()} cores, {platform.machine()}, {device.device_kind}; jax {jax.__version__}\n")


def once(run):
    start = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start


def report(name, run, baseline=None, rounds=5):
    """Print the first call's time and the median of later ones. A baseline takes turns with `run`."""
    runs = [run] if baseline is None else [run, baseline]
    times = [[once(each) for each in runs] for _ in range(rounds + 1)]
    line = f"{name:58} cold {times[0][0]:6.1f} s   warm {1e3 * statistics.median(t[0] for t in times[1:]):9.1f} ms"
    if baseline is not None:
        line += f"   {statistics.median(ours / theirs for ours, theirs in times[1:]):.3f} of the baseline's"
    print(line, flush=True)


if __name__ == "__main__":
    describe_machine()
