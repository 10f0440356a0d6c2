"""A long run, and many runs at once."""

import gc
import time
from itertools import islice

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from benchmarks.workload import ROOT, megabytes, row, steps
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.sdk.processor import worker_of

_CHUNK, _OPEN_RUNS, _STEPS_EACH = 1_000, 10_000, 40


def main() -> None:
    provider, processor, source = TracerProvider(), LoopDetectorProcessor(Settings()), steps()
    provider.add_span_processor(processor)
    tracer = provider.get_tracer("bench")

    def work(roots: list, spans: int) -> float:
        """CPU a step, in microseconds, without the making of the workload."""
        cpu = 0.0
        for first in range(0, spans, _CHUNK):
            chunk, started = list(islice(source, _CHUNK)), time.process_time()
            for number, (name, attributes) in enumerate(chunk, first):
                tracer.start_span(name, roots[number // 2 % len(roots)], attributes=attributes).end()
            provider.force_flush()
            cpu += time.process_time() - started
        gc.collect()
        return cpu * 1e6 / spans

    def open_runs(runs: int) -> list:
        return [trace.set_span_in_context(tracer.start_span("invoke_agent", attributes=ROOT)) for _ in range(runs)]

    long_run = open_runs(1)
    early, at_early = work(long_run, 10_000), megabytes()
    late, at_late = work(long_run, 90_000), megabytes()
    row("Cost a step, 100,000 steps against 10,000", f"{(0.1 * early + 0.9 * late) / early:.2f} ×", "the same")
    row("Memory, 100,000 steps against 10,000", f"{at_late - at_early:+.1f} MB", "5 MB")
    work(open_runs(_OPEN_RUNS - 1), _OPEN_RUNS * _STEPS_EACH)
    still_open = sum(worker_of(processor).detector.snapshot().open_runs.values())
    row(f"{still_open:,} runs open at once, {_STEPS_EACH} steps each", f"{megabytes() - at_late:+.0f} MB", "300 MB")


if __name__ == "__main__":
    main()
