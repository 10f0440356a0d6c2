"""The live view with 10,000 open runs and a million in the history, against a hundredth of each, on both databases.

python -m benchmarks.live_view [RUNS_IN_THE_HISTORY]
"""

import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from itertools import count, islice

from werkzeug.test import Client

from benchmarks.store import fill, trace_id_of
from benchmarks.workload import row
from spinwatch import Settings
from spinwatch.model.actions import GuardSeen
from spinwatch.model.spans import Span, trace_hex
from spinwatch.runtime import exporters
from spinwatch.runtime.detector import Detector
from spinwatch.storage import open_store
from spinwatch.web.app import LiveView
from tests.support.stores import Place, Postgres, new_place

_OPEN_RUNS = 10_000
# An outage. With fewer, the small fleet would not fill a page, and the two pages could not be compared.
_LOOPING_EVERY = 4
_STEPS = 6
_TIMES = 20
_BROWSERS = 5
_REFRESH_SECONDS = 2
_PATHS = {
    "A week's overview": "/overview",
    "The same from the API": "/api/incidents",
    "A day's overview": "/overview?period=day",
    "The lessons": "/lessons",
    "The list": "/",
    "The list, by tokens, with all runs": "/?sort=tokens&only=all",
    "A search for a tool": "/?q=search",
    "A search for a conversation": "/?q=conversation-8",
    "A search for a trace": f"/?q={trace_hex(trace_id_of(7))}",
    "A search that finds nothing": "/?q=nothing",
    "The page of an open run": f"/runs/{trace_hex(_LOOPING_EVERY)}",
    "The page of a run in the history": f"/runs/{trace_hex(trace_id_of(7))}",
}


class TimedLock:
    """The detector's lock, noting the CPU time for which each holder keeps it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._taken: list[float] = []
        self.held: list[float] = []

    def __enter__(self) -> None:
        self._lock.acquire()
        self._taken.append(time.thread_time())

    def __exit__(self, *_: object) -> None:
        self.held.append(time.thread_time() - self._taken.pop())
        self._lock.release()


class Fleet:
    """A detector with open runs that each have a guard, a history, and its live view."""

    def __init__(self, place: Place, open_runs: int, stored_runs: int) -> None:
        settings = Settings(**place.settings)
        fill(open_store(settings), stored_runs)
        self.detector = Detector(settings, exporters.load(["journal"], settings))
        self.lock = self.detector.lock = TimedLock()
        self._view = Client(LiveView(self.detector, lambda _: (b"", "")))
        self._spans = _spans(open_runs)
        self.judge(open_runs * _STEPS)
        for trace_id in range(1, open_runs + 1):
            guard = GuardSeen(trace_id=trace_id, span_id=1, enclosing=(1,), time=time.time(), remote=True)
            self.detector.guards.add(guard)
        self.detector.start()
        self.detector.snapshot()
        self.detector.flush(time.monotonic() + 600)

    def judge(self, steps: int) -> None:
        for span in islice(self._spans, steps):
            with self.lock:
                self.detector.engine.add(self.detector.pipeline.reader.step(span))

    def milliseconds(self, path: str, clock: Callable[[], float] = time.perf_counter) -> float:
        started = clock()
        response = self._view.get(path)
        if response.status_code != 200:
            raise SystemExit(f"{path}: {response.data[:200]!r}")
        return 1_000 * (clock() - started)


def _spans(open_runs: int) -> Iterator[Span]:
    """One tool call of each run in turn, without end."""
    for step in count(1):
        for trace_id in range(1, open_runs + 1):
            page = 0 if trace_id % _LOOPING_EVERY == 0 else step
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.conversation.id": f"conversation-{trace_id}",
                "gen_ai.tool.name": "search",
                "gen_ai.tool.call.arguments": f'{{"page": {page}}}',
                "gen_ai.tool.call.result": f"orders {page * 10} to {page * 10 + 9}",
            }
            yield Span(trace_id, step + 1, 1, "search", step, step + 0.5, attributes, {"service.name": "bench"})


def share_of_the_time(fleet: Fleet) -> float:
    """How much of the interpreter's time some browsers take from detection while it runs flat out."""
    done = threading.Event()
    spent: list[float] = []

    def browse() -> None:
        while not done.wait(_REFRESH_SECONDS / _BROWSERS):
            spent.append(fleet.milliseconds("/?q=search", time.thread_time) / 1_000)

    browsers = threading.Thread(target=browse)
    browsers.start()
    started = time.thread_time()
    fleet.judge(60_000)
    judging = time.thread_time() - started
    done.set()
    browsers.join()
    return sum(spent) / (judging + sum(spent))


def compare(postgres: Postgres | None, stored_runs: int) -> None:
    with new_place(postgres) as few_place, new_place(postgres) as many_place:
        small = Fleet(few_place, _OPEN_RUNS // 100, stored_runs // 100)
        large = Fleet(many_place, _OPEN_RUNS, stored_runs)
        looping = len(large.detector.snapshot().looping)
        print(f"  {_OPEN_RUNS:,} open runs, {looping:,} of them looping, and {stored_runs:,} in the history")
        large.lock.held.clear()
        for name, path in _PATHS.items():
            # In turns, so that other load on the machine falls on both alike.
            pairs = [(small.milliseconds(path), large.milliseconds(path)) for _ in range(_TIMES)]
            few, many = (statistics.median(column) for column in zip(*pairs, strict=True))
            row(f"{name}, against a hundredth", f"{many / few:.2f} × ({many:.1f} ms against {few:.1f})", "at most 5 ×")
        row("The longest that a request held the detector's lock", f"{1_000 * max(large.lock.held):.2f} ms")
        row(f"Time that {_BROWSERS} browsers with a search take from detection", f"{share_of_the_time(large):.1%}")
        for fleet in (small, large):
            fleet.detector.close()
            fleet.detector.join(time.monotonic() + 600)


def main(stored_runs: int) -> None:
    print("  SQLite", flush=True)
    compare(None, stored_runs)
    print("  PostgreSQL", flush=True)
    with Postgres() as postgres:
        compare(postgres, stored_runs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
