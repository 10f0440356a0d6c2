"""What the processor adds to a span, against a bare SDK span measured in the same run."""

import subprocess
import sys
import time
from itertools import islice
from statistics import median, quantiles

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks.workload import ROOT, result, row, steps
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.sdk.processor import worker_of

ROUNDS, SPANS, RUN_STEPS = 9, 6_000, 40
_SINK = """
import collections
from tests.support.programs import Endpoint
with Endpoint() as sink:
    sink.requests = collections.deque(maxlen=1)
    print(sink.url, flush=True)
    input()
"""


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


def compare(spans: list[tuple[str, dict]], root: dict, **makers) -> dict[str, tuple[float, float, float]]:
    """For each processor: CPU, and the median and 99th percentile on the application's thread. Rounds interleave."""
    makers = {"bare": lambda: None, **makers}
    rounds = [{name: measure(make(), spans, root) for name, make in makers.items()} for _ in range(ROUNDS)]
    figures = {
        name: [(cpu, median(times), quantiles(times, n=100)[-1]) for cpu, times in (each[name] for each in rounds)]
        for name in makers
    }
    return {name: tuple(map(median, zip(*each, strict=True))) for name, each in figures.items()}


def large(size: int) -> float:
    """CPU added for a step whose result, or history, is this large."""
    history = (
        "["
        + ",".join(
            f'{{"role": "user", "content": {result().replace(chr(34), " ")!r}}}'.replace("'", '"')
            for _ in range(size // 2_000)
        )
        + "]"
    )
    spans = [
        (name, each | {"gen_ai.input.messages": history} if name.startswith("chat") else each)
        for name, each in islice(steps(size), 40)
    ]
    found = compare(spans, ROOT, spinwatch=spinwatch)
    return found["spinwatch"][0] - found["bare"][0]


def main() -> None:
    with subprocess.Popen(
        [sys.executable, "-c", _SINK], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as sink:
        url = sink.stdout.readline().strip()
        found = compare(
            list(islice(steps(), SPANS)),
            ROOT,
            spinwatch=spinwatch,
            batch=lambda: BatchSpanProcessor(OTLPSpanExporter(url), max_queue_size=2 * SPANS),
        )
        sink.communicate("\n")
    (bare, bare_median, bare_tail), (cpu, own_median, own_tail) = found["bare"], found["spinwatch"]
    row("A bare SDK span", f"{bare:.1f} µs")
    row("CPU added per agent span, all threads", f"{cpu / bare - 1:.2f} × ({cpu - bare:.0f} µs)", "4 ×")
    row("The same for BatchSpanProcessor with OTLP", f"{found['batch'][0] / bare - 1:.2f} ×", "above Spinwatch")
    row("Time added on the application's thread, median", f"{own_median / bare_median - 1:.2f} ×", "0.5 ×")
    row(
        "The same at the 99th percentile",
        f"{(own_tail - bare_tail) / bare_median:.2f} × ({own_tail - bare_tail:.0f} µs)",
    )
    plain = [("GET /orders", {f"http.field_{key}": number for key in range(10)}) for number in range(3 * SPANS)]
    found = compare(plain, {}, spinwatch=spinwatch)
    row("CPU added per span that is not an agent's", f"{found['spinwatch'][0] / found['bare'][0] - 1:.2f} ×", "0.25 ×")
    row("CPU added per step with a 1 MB result or history", f"{large(1_000_000) / 1_000:.2f} ms", "bounded")
    loaded = "import spinwatch, sys; spinwatch.install(); print(sorted({'sklearn', 'grpc'} & set(sys.modules)))"
    variables = {"SPINWATCH_PROMETHEUS_ADDRESS": "127.0.0.1:0"}
    heavy = subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True, env=variables, check=True)
    row("Heavy modules after import and install()", heavy.stdout.strip(), "none")


if __name__ == "__main__":
    main()
