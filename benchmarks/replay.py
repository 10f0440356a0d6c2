"""The CPU that whole runs take, with their errors and near repeats, in the processor and in batch export.

    make bench ARGS=replay RUNS='FOLDER_OR_FILE ...'

Without recorded runs, they are generated.
"""

import gc
import sys
import threading
import time
from collections.abc import Callable
from itertools import count
from statistics import median

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from benchmarks import recorded
from benchmarks.sink import batch_export
from benchmarks.workload import row
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.sdk.processor import worker_of
from spinwatch.testing import InMemoryExporter

ROUNDS = 5
# The processors take turns after this many runs, so that they share the machine's drift.
_STRETCH = 10

Maker = Callable[[], SpanProcessor | None]


def nothing() -> None:
    return None


def spinwatch() -> LoopDetectorProcessor:
    return LoopDetectorProcessor(Settings(), [InMemoryExporter()])


def provider_with(processor: SpanProcessor | None) -> TracerProvider:
    provider = TracerProvider(shutdown_on_exit=False)
    if processor is not None:
        provider.add_span_processor(processor)
    return provider


def cost_of(runs: list[recorded.Run], meter: Callable[[], float], *makers: Maker) -> list[float]:
    """For each processor, how far `meter` moves for a span. Each run is flushed."""
    processors = [make() for make in makers]
    providers = [provider_with(processor) for processor in processors]
    costs = [0.0] * len(makers)
    for first in range(0, len(runs), _STRETCH):
        for number, provider in enumerate(providers):
            tracer = provider.get_tracer("bench")
            before = meter()
            for run in runs[first : first + _STRETCH]:
                list(recorded.play(tracer, run))
                provider.force_flush()
            costs[number] += meter() - before
    for processor, provider in zip(processors, providers, strict=True):
        if isinstance(processor, LoopDetectorProcessor):
            snapshot = worker_of(processor).detector.snapshot()
            if snapshot.drops or snapshot.faults:
                raise RuntimeError(f"not every span was judged: {snapshot.drops} {snapshot.faults}")
        provider.shutdown()
    return [each / sum(map(len, runs)) for each in costs]


def against_batch_export(runs: list[recorded.Run]) -> str:
    """The CPU, on all threads, that each adds to a span of the bare SDK."""
    rounds = [cost_of(runs, time.process_time, nothing, spinwatch, batch_export) for _ in range(ROUNDS)]
    ratio = median((ours - bare) / (theirs - bare) for bare, ours, theirs in rounds)
    added = median(ours - bare for bare, ours, _ in rounds)
    return f"{ratio:.2f} × ({added * 1e6:.0f} µs a span)"


def python_calls(runs: list[recorded.Run]) -> float:
    """The calls of Python functions that the processor adds to a span, on all threads. Noise does not move them."""
    calls = count()

    def note(_frame: object, event: str, _argument: object) -> None:
        if event == "call":
            next(calls)

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        bare, ours = cost_of(runs, calls.__next__, nothing, spinwatch)
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return ours - bare


def main() -> None:
    runs = recorded.chosen()
    whole = [recorded.with_histories(run) for run in runs]
    gc.freeze()
    row("CPU added, against batch export", against_batch_export(runs), "3.2 ×")
    row("Python calls added to a span", f"{python_calls(runs):.0f}")
    row("CPU added with the whole history in each model call", against_batch_export(whole), "2 ×")


if __name__ == "__main__":
    main()
