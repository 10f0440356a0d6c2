"""A long run, and many runs at once."""

import gc
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider

from benchmarks.workload import RESULT, ROOT, megabytes, result, row, steps
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.sdk.processor import worker_of

_CHUNK = 200
_OPEN_RUNS = 10_000
_STEPS_EACH = 200
_RUNS_WITH_LARGE_RESULTS = 500

Steps = Iterator[tuple[str, dict]]


class Host:
    """An application whose runs stay open."""

    def __init__(self) -> None:
        self._processor = LoopDetectorProcessor(Settings())
        self._provider = TracerProvider()
        self._provider.add_span_processor(self._processor)
        self._tracer = self._provider.get_tracer("bench")
        self._roots = []

    def open_runs(self, runs: int) -> list[Context]:
        roots = [self._tracer.start_span("invoke_agent", attributes=ROOT) for _ in range(runs)]
        self._roots += roots
        return [trace.set_span_in_context(root) for root in roots]

    def work(self, roots: list[Context], source: Steps, steps_each: int) -> float:
        """The runs take turns. Returns the CPU a step, in microseconds, without the making of the workload."""
        spans = len(roots) * steps_each
        seconds = 0.0
        for first in range(0, spans, _CHUNK):
            chunk = list(islice(source, _CHUNK))
            started = time.process_time()
            for number, (name, attributes) in enumerate(chunk, first):
                self._tracer.start_span(name, roots[number // 2 % len(roots)], attributes=attributes).end()
            self._provider.force_flush()
            seconds += time.process_time() - started
        gc.collect()
        return seconds * 1e6 / spans

    def megabytes_for(self, runs: int, source: Steps) -> float:
        """What that many more open runs take, beside their root spans, which are the application's."""
        roots = self.open_runs(runs)
        before = megabytes()
        self.work(roots, source, _STEPS_EACH)
        snapshot = worker_of(self._processor).detector.snapshot()
        if snapshot.drops or snapshot.faults or sum(snapshot.open_runs.values()) < runs:
            raise RuntimeError(f"not every run was kept: {snapshot}")
        return megabytes() - before


def with_large_results(source: Steps) -> Steps:
    """100 kB each. Only the ends are new, since making all of it would take most of the time."""
    middle = result(96_000)
    for number, (name, attributes) in enumerate(source):
        if RESULT in attributes:
            attributes[RESULT] = f"{attributes[RESULT]} {middle} {number} {attributes[RESULT]}"
        yield name, attributes


def kilobytes_with_large_results() -> float:
    host = Host()
    source = with_large_results(steps())
    host.megabytes_for(_RUNS_WITH_LARGE_RESULTS // 5, source)  # fills the tables and buffers of a fixed size
    return host.megabytes_for(_RUNS_WITH_LARGE_RESULTS, source) * 1_024 / _RUNS_WITH_LARGE_RESULTS


def main() -> None:
    host = Host()
    source = steps()
    long_run = host.open_runs(1)
    early = host.work(long_run, source, 10_000)
    at_early = megabytes()
    late = host.work(long_run, source, 90_000)
    row("Cost a step, 100,000 steps against 10,000", f"{(0.1 * early + 0.9 * late) / early:.2f} ×", "the same")
    row("Memory, 100,000 steps against 10,000", f"{megabytes() - at_early:+.1f} MB", "5 MB")
    many = host.megabytes_for(_OPEN_RUNS - 1, source)
    row(f"{_OPEN_RUNS:,} runs open at once, {_STEPS_EACH} steps each", f"{many:+.0f} MB", "300 MB")
    # A process of its own has no freed memory to use again.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        each = pool.submit(kilobytes_with_large_results).result()
    row("A run of as many steps with 100 kB results", f"{each:.0f} kB", "30 kB")


if __name__ == "__main__":
    main()
