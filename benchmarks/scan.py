"""`scan` on some input, and on ten times as much."""

import json
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.workload import row, runs
from tests.support import otlp

_RUNS = 1_000
_MEASURED = """
import atexit, sys
from benchmarks.workload import megabytes
from spinwatch.cli.main import main
atexit.register(lambda: print(megabytes("VmHWM"), file=sys.stderr))
main()
"""


def scan(path: Path, count: int) -> tuple[float, float]:
    with path.open("w") as file:
        file.writelines(json.dumps(otlp.request(spans)) + "\n" for spans in islice(runs(), count))
    started, command = time.perf_counter(), [sys.executable, "-c", _MEASURED, "scan", "--json", path]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - started, float(done.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (seconds, peak), (more_seconds, more_peak) = (
            scan(Path(folder, "traces"), each) for each in (_RUNS, 10 * _RUNS)
        )
    row(
        "scan, 320,000 spans against 32,000: time",
        f"{more_seconds / seconds:.1f} × ({more_seconds:.0f} s)",
        "about 10 ×",
    )
    row("The same: peak memory", f"{more_peak:.0f} MB against {peak:.0f} MB", "flat")
