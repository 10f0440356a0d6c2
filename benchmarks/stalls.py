"""How long the processor's thread keeps an asyncio loop waiting. It plays the same runs as `replay`."""

import asyncio
import gc
import time

from benchmarks import recorded
from benchmarks.replay import Maker, nothing, provider_with, spinwatch
from benchmarks.sink import http_export
from benchmarks.workload import row

_TICK_SECONDS = 0.001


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
    runs = [recorded.with_histories(run) for run in recorded.chosen()]
    gc.freeze()
    with http_export() as export:
        for name, make in {"Spinwatch": spinwatch, "export over HTTP": export, "no processor": nothing}.items():
            tenth = asyncio.run(stalls(runs, make))[9]
            target = "2 ms" if make is spinwatch else ""
            row(f"Tenth longest stall of an asyncio loop, with {name}", f"{tenth:.1f} ms", target)


if __name__ == "__main__":
    main()
