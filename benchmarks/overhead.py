"""What the processor adds to a span, against a bare SDK span measured in the same run."""

import json
import logging
import subprocess
import sys
import time
from itertools import islice
from statistics import median, quantiles

from opentelemetry.sdk.trace import TracerProvider

from benchmarks.sink import batch_export
from benchmarks.workload import RESULT, ROOT, result, row, steps
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.sdk.processor import worker_of

# Many short rounds, since a shared machine's speed drifts within seconds.
ROUNDS = 41
SPANS = 2_000
RUN_STEPS = 40


def measure(processor, spans: list[tuple[str, dict]], root: dict) -> tuple[float, list[float]]:
    """CPU a span on all threads, and each span's time on the application's thread, in microseconds."""
    provider, times = TracerProvider(shutdown_on_exit=False), []
    if processor is not None:
        provider.add_span_processor(processor)
    tracer, clock, started = provider.get_tracer("bench"), time.perf_counter, time.process_time()
    for first in range(0, len(spans), RUN_STEPS):
        with tracer.start_as_current_span("request", attributes=root):
            for name, attributes in spans[first : first + RUN_STEPS]:
                before = clock()
                tracer.start_span(name, attributes=attributes).end()
                times.append((clock() - before) * 1e6)
    provider.force_flush()
    cpu = (time.process_time() - started) * 1e6 / len(spans)
    if isinstance(processor, LoopDetectorProcessor):
        snapshot = worker_of(processor).detector.snapshot()
        if snapshot.drops or snapshot.faults or snapshot.steps != (len(spans) if root else 0):
            raise RuntimeError(f"not every span was judged: {snapshot}")
    provider.shutdown()
    return cpu, times


def spinwatch() -> LoopDetectorProcessor:
    return LoopDetectorProcessor(Settings())


def compare(spans: list[tuple[str, dict]], root: dict, *makers) -> list[dict[str, float]]:
    """Each processor's medians over rounds. They take turns within a round, each right after a bare span."""
    rounds = [[_against_bare(spans, root, make) for make in makers] for _ in range(ROUNDS)]
    return [{key: median(each[key] for each in own) for key in own[0]} for own in zip(*rounds, strict=True)]


def _against_bare(spans: list[tuple[str, dict]], root: dict, make) -> dict[str, float]:
    (bare, bare_times), (cpu, times) = measure(None, spans, root), measure(make(), spans, root)
    usual, tail = median(bare_times), quantiles(times, n=100)[-1] - quantiles(bare_times, n=100)[-1]
    return {
        "bare": bare,
        "added": cpu - bare,
        "cpu": cpu / bare - 1,
        "median": median(times) / usual - 1,
        "p99": tail / usual,
    }


def large(size: int) -> float:
    """Microseconds of CPU added for a step whose result, or history, is this large."""
    history = json.dumps([{"role": "user", "content": result()} for _ in range(size // 2_000)])
    spans = list(islice(steps(size), 20))
    for _, attributes in spans[::2]:
        attributes["gen_ai.input.messages"] = history
    return compare(spans, ROOT, spinwatch)[0]["added"]


def enveloped(key: str) -> float:
    """Microseconds of CPU added for a tool call whose 1 MB result stands under this key of an object."""
    spans = list(islice(steps(1_000_000), 1, 12, 2))
    for _, attributes in spans:
        attributes[RESULT] = f'{{"{key}": {attributes[RESULT]}}}'
    return compare(spans, ROOT, spinwatch)[0]["added"]


def main() -> None:
    logging.getLogger("spinwatch").setLevel(logging.ERROR)  # the spans that are not an agent's are meant
    spans = list(islice(steps(), SPANS))
    found, batch = compare(spans, ROOT, spinwatch, batch_export)
    row("A bare SDK span", f"{found['bare']:.0f} µs")
    row("CPU added per agent span, all threads", f"{found['cpu']:.2f} × ({found['added']:.0f} µs)", "4 ×")
    row("The same for batch export", f"{batch['cpu']:.2f} × ({batch['added']:.0f} µs)", "more")
    row("Time added on the application's thread, median", f"{found['median']:.2f} ×", "0.5 ×")
    row("The same at the 99th percentile", f"{found['p99']:.2f} ×")
    plain = [("GET /orders", {f"http.field_{key}": number for key in range(10)}) for number in range(SPANS)]
    row("CPU added per span that is not an agent's", f"{compare(plain, {}, spinwatch)[0]['cpu']:.2f} ×", "0.25 ×")
    row("CPU added per step with a 1 MB result or history", f"{large(1_000_000) / 1_000:.2f} ms", "bounded")
    for key in ("result", "other"):
        row(f'CPU added for a 1 MB result inside {{"{key}": ...}}', f"{enveloped(key) / 1_000:.2f} ms", "alike")
    loaded = "import spinwatch, sys; spinwatch.install(); print(sorted({'sklearn', 'grpc'} & set(sys.modules)))"
    variables = {"SPINWATCH_PROMETHEUS_ADDRESS": "127.0.0.1:0"}
    heavy = subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True, env=variables, check=True)
    row("Heavy modules after import and install()", heavy.stdout.strip(), "none")


if __name__ == "__main__":
    main()
