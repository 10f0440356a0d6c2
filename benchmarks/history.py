"""The history with ten thousand runs and with a million: its bytes, a verdict, a listing and a batch of new runs.

python -m benchmarks.history [RUNS]
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

from msgspec.structs import replace

from benchmarks.workload import row
from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from spinwatch.model.runs import RunRecord, Tokens
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import LateVerdict
from spinwatch.storage.journal import Journal
from spinwatch.storage.late_verdicts import give_verdicts
from spinwatch.storage.run_history import Query, RunHistory
from spinwatch.storage.run_rows import RunRows
from spinwatch.storage.run_updates import RunUpdates
from tests.support.traces import healthy, loop

_FEW = 10_000
_FLAGGED_SHARE = 0.04
_TASK_TYPES = 20
_TIMES = 60
_BATCH = 500


def trace_id_of(number: int) -> int:
    return random.Random(number).getrandbits(128)


def summaries(first: int = 0) -> Iterator[RunRecord]:
    """Runs of 16 steps with ids of their own, a second apart. A conversation has three, and one in 25 is flagged."""
    made: list[RunRecord] = []
    engine = Engine(Settings(), lambda _: None, to_store=made.append)
    reader = Reader(Settings())
    for span in (*healthy(8).spans, *loop(8).spans):
        engine.add(reader.step(span))
    engine.close("ended")
    ordinary, flagged = made
    chance = random.Random(first)
    for number in count(first):
        run = flagged if chance.random() < _FLAGGED_SHARE else ordinary
        ids = chance.randbytes(len(run.gate.spans.packed_ids))
        root_id = int.from_bytes(ids[-8:])
        yield replace(
            run,
            trace_id=trace_id_of(number),
            root_id=root_id,
            latest_span_id=root_id,
            task_type=f"task-{number % _TASK_TYPES}",
            conversation=f"conversation-{number // 3}",
            end=run.end - 1_100_000 + number,
            totals=replace(run.totals, tokens=Tokens(chance.randrange(100_000), chance.randrange(5_000))),
            gate=replace(run.gate, spans=replace(run.gate.spans, root_id=root_id, packed_ids=ids)),
        )


def fill(folder: Path | str, runs: int) -> Journal:
    """In one transaction with a large cache, which is several times faster than a detector's batches."""
    journal = Journal(folder)
    with journal.transaction(write=True) as db:
        db.execute("PRAGMA cache_size = -1000000")
        rows = RunRows(db)
        for run in islice(summaries(), runs):
            rows.save(run, None, time.time())
    return journal


def tasks(journal: Journal, runs: int) -> dict[str, Callable[[], object]]:
    history = RunHistory(journal)
    chance = random.Random(0)
    new_runs = summaries(runs)
    middle = f"50000.{runs // 2}"

    def verdict() -> None:
        trace_id = trace_id_of(chance.randrange(runs))
        failure = Evaluation("overall", time.time(), trace_id, 0, label="fail", evaluator_type="human")
        (answer,) = give_verdicts(journal, Settings(), [LateVerdict(failure)])
        if answer.reason != "admitted":
            raise SystemExit(f"the verdict was not taken: {answer}")

    def batch() -> None:
        with journal.transaction(write=True) as db:
            updates = RunUpdates(db, Settings(), time.time())
            for run in islice(new_runs, _BATCH):
                updates.add_run(run)

    return {
        "A verdict that gives an entry": verdict,
        "The latest 50 runs": lambda: history.page(Query()),
        "50 runs from the middle, by tokens": lambda: history.page(Query(sort="tokens", after=middle)),
        "The dearest 50 that wait for a verdict": lambda: history.page(Query(only="pending", sort="tokens")),
        "A search for a tool": lambda: history.page(Query(search="search")),
        "A search for a conversation": lambda: history.page(Query(search=f"conversation-{chance.randrange(3_000)}")),
        "A search that finds nothing": lambda: history.page(Query(search="nothing")),
        f"Writing a batch of {_BATCH} runs": batch,
    }


def milliseconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return 1_000 * (time.perf_counter() - started)


def main(many: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = fill(Path(folder, "few"), _FEW)
        large = fill(Path(folder, "many"), many)
        with large.transaction(write=False) as db:
            (counted,) = db.execute("SELECT value FROM notes WHERE name = 'run_bytes'").fetchone()
        row(f"Bytes a run on disk, with {many:,} runs", f"{large.path.stat().st_size / many:,.0f}")
        row("The same, as history.max_bytes counts them", f"{counted / many:,.0f}")
        with_many = tasks(large, many)
        for name, with_few in tasks(small, _FEW).items():
            # In turns, so that other load on the machine falls on both alike.
            times = 5 if "batch" in name else _TIMES
            pairs = [(milliseconds(with_few), milliseconds(with_many[name])) for _ in range(times)]
            few, more = (statistics.median(column) for column in zip(*pairs, strict=True))
            target = "" if "batch" in name else "about 1 ×"
            row(f"{name}, against {_FEW:,} runs", f"{more / few:.2f} × ({more:.2f} ms against {few:.2f})", target)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
