"""Whole runs, with their errors and near repeats, through the processor and through batch export.

    make bench ARGS=replay RUNS=FOLDER

Without a folder of recorded runs, they are generated.
"""

import asyncio
import gc
import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from benchmarks import recorded
from benchmarks.sink import batch_export
from benchmarks.workload import row
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.sdk.processor import worker_of

RUNS = 100
ROUNDS = 9
# Runs between two flushes. Short stretches that take turns share the machine's drift.
_STRETCH = 10
_TICK_SECONDS = 0.001

Maker = Callable[[], SpanProcessor | None]


def nothing() -> None:
    return None


def spinwatch() -> LoopDetectorProcessor:
    return LoopDetectorProcessor(Settings())


def provider_with(processor: SpanProcessor | None) -> TracerProvider:
    provider = TracerProvider(shutdown_on_exit=False)
    if processor is not None:
        provider.add_span_processor(processor)
    return provider


def cpu_of(runs: list[recorded.Run], *makers: Maker) -> list[float]:
    """For each processor, microseconds of CPU a span on all threads."""
    processors = [make() for make in makers]
    providers = [provider_with(processor) for processor in processors]
    seconds = [0.0] * len(makers)
    for first in range(0, len(runs), _STRETCH):
        for number, provider in enumerate(providers):
            tracer = provider.get_tracer("bench")
            started = time.process_time()
            for run in runs[first : first + _STRETCH]:
                list(recorded.play(tracer, run))
            provider.force_flush()
            seconds[number] += time.process_time() - started
    for processor, provider in zip(processors, providers, strict=True):
        if isinstance(processor, LoopDetectorProcessor):
            snapshot = worker_of(processor).detector.snapshot()
            if snapshot.drops or snapshot.faults:
                raise RuntimeError(f"not every span was judged: {snapshot.drops} {snapshot.faults}")
        provider.shutdown()
    return [each * 1e6 / sum(map(len, runs)) for each in seconds]


def against_batch_export(runs: list[recorded.Run], batch: Maker) -> str:
    rounds = [cpu_of(runs, nothing, spinwatch, batch) for _ in range(ROUNDS)]
    ratio = median((ours - bare) / (theirs - bare) for bare, ours, theirs in rounds)
    added = median(ours - bare for bare, ours, _ in rounds)
    return f"{ratio:.2f} × ({added:.0f} µs a span)"


async def stalls(runs: list[recorded.Run], make: Maker) -> list[float]:
    """By how many milliseconds each of a loop's short sleeps overran, with one step between them. Longest first."""
    provider = provider_with(make())
    tracer = provider.get_tracer("bench")
    overruns = []
    for run in runs:
        for _ in recorded.play(tracer, run):
            started = time.perf_counter()
            await asyncio.sleep(_TICK_SECONDS)
            overruns.append((time.perf_counter() - started - _TICK_SECONDS) * 1e3)
    provider.shutdown()
    return sorted(overruns, reverse=True)


def main() -> None:
    folder = os.environ.get("RUNS")
    runs = recorded.from_folder(Path(folder), RUNS) if folder else recorded.generated(RUNS)
    whole = [recorded.with_histories(run) for run in runs]
    gc.freeze()
    row("Runs played", f"{len(runs)} {'recorded' if folder else 'generated'}, {sum(map(len, runs)):,} spans")
    with batch_export() as batch:
        row("CPU added, against BatchSpanProcessor with OTLP", against_batch_export(runs, batch), "2 ×")
        row("The same with the whole history in each model call", against_batch_export(whole, batch), "2 ×")
        for name, make in {"Spinwatch": spinwatch, "BatchSpanProcessor": batch, "no processor": nothing}.items():
            tenth = asyncio.run(stalls(whole, make))[9]
            target = "2 ms" if make is spinwatch else ""
            row(f"Tenth longest stall of an asyncio loop, with {name}", f"{tenth:.1f} ms", target)


if __name__ == "__main__":
    main()
