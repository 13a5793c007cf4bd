"""Time reading a CSV file and coding it for a fit, each size in a fresh process.

Usage: python benchmarks/reading.py [CHOICES ...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODES = ["bus", "car", "rail", "walk"]
BATCH = 250_000


def write(path, choices):
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(b"case,alt,chosen,cost,time,income,month\n")
        for start in range(0, choices, BATCH):
            size = min(BATCH, choices - start)
            columns = [
                np.arange(start, start + size).repeat(4),
                pa.array(MODES).take(np.tile(np.arange(4), size)),
                1 * (rng.integers(4, size=(size, 1)) == np.arange(4)).ravel(),
                rng.lognormal(size=4 * size).round(2),
                rng.lognormal(size=4 * size).round(6),
                rng.integers(10_000, 99_000, size).repeat(4),
                pa.array([f"2024-{month:02}" for month in range(1, 13)]).take(rng.integers(12, size=size).repeat(4)),
            ]
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns, list("abcdefg")), file, options)


def measure(path):
    import jaxchoice as jc
    from jaxchoice.frames.sample import Sample

    start, cpu = time.perf_counter(), time.process_time()
    data = jc.ChoiceData.from_long(path, time="month")
    read = time.perf_counter() - start
    Sample.for_fitting("chosen ~ cost + time | income", data, None, False, None)
    total, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{len(data.cases):12,} choices: read {read:5.1f} s, prepared {total:5.1f} s, CPU {cpu:5.1f} s, {peak:.1f} GiB"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2])
    else:
        for choices in [int(float(size)) for size in sys.argv[1:]] or [100_000, 1_000_000, 10_000_000]:
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, "choices.csv"), choices)
                subprocess.run([sys.executable, __file__, "--measure", path], check=True)
