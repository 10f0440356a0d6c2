"""What a guard's check adds when nothing is wrong, against a bare SDK span measured in the same run."""

import asyncio
import time
from itertools import islice
from statistics import median

from opentelemetry.sdk.trace import TracerProvider

from benchmarks.overhead import RUN_STEPS, measure
from benchmarks.workload import ROOT, row, steps
from spinwatch import Guard, LoopDetectorProcessor, Settings
from spinwatch.sdk.processor import live, worker_of

ROUNDS = 61
SPANS = 400


async def no_check(guard: Guard) -> None:
    return None


async def judge_now(guard: Guard) -> None:
    worker_of(next(iter(live))).ask_at_once(lambda: True, wait_seconds=1)


async def check(guard: Guard) -> object:
    return guard.check()


async def check_call(guard: Guard) -> object:
    return guard.check_call("search", {"query": "the next order", "page": 3})


async def guarded_runs(spans: list[tuple[str, dict]], ask) -> float:
    """Microseconds of CPU a turn, on all threads: a model call, a tool call, and whatever `ask` does."""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(LoopDetectorProcessor(Settings()))
    tracer = provider.get_tracer("bench")
    provider.force_flush()
    started = time.process_time()
    for first in range(0, len(spans), RUN_STEPS):
        with tracer.start_as_current_span("request", attributes=ROOT), Guard(tracer_provider=provider) as guard:
            for number, (name, attributes) in enumerate(spans[first : first + RUN_STEPS]):
                tracer.start_span(name, attributes=attributes).end()
                if number % 2 and getattr(await ask(guard), "rung", None):
                    raise RuntimeError("something was wrong")
    provider.force_flush()
    cpu = (time.process_time() - started) * 1e6 / (len(spans) / 2)
    provider.shutdown()
    return cpu


def main() -> None:
    spans = list(islice(steps(), SPANS))
    checks = {"check()": check, "acheck()": Guard.acheck, "check_call()": check_call}
    rounds = []
    for _ in range(ROUNDS):
        cpu = {ask: asyncio.run(guarded_runs(spans, ask)) for ask in (no_check, judge_now, *checks.values())}
        rounds.append((measure(None, spans, ROOT)[0], cpu))

    def added(ask, base) -> str:
        times = median((cpu[ask] - cpu[base]) / bare for bare, cpu in rounds)
        return f"{times:.1f} × ({median(cpu[ask] - cpu[base] for _, cpu in rounds):.0f} µs)"

    for name, ask in checks.items():
        row(f"CPU added by {name}, all threads", added(ask, no_check), "5 ×")
    row("Of which: judging a turn's two spans at once, and not in a batch", added(judge_now, no_check))


if __name__ == "__main__":
    main()
