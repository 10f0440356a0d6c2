"""The store with ten thousand runs and with a million, on both databases: runs stored a second, lists and verdicts.

python -m benchmarks.store [RUNS]
"""

import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice, product

from msgspec.structs import replace
from sqlalchemy import Connection, delete, func, insert, select

from benchmarks.workload import row
from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from spinwatch.model.findings import Episode
from spinwatch.model.runs import RunRecord, Tokens
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import LateVerdict
from spinwatch.model.waste import DAY, HOUR, start_of
from spinwatch.storage import schema
from spinwatch.storage.late_verdicts import give_verdicts
from spinwatch.storage.query import Query
from spinwatch.storage.run_updates import RunUpdates
from spinwatch.storage.store import Store
from spinwatch.text.basics import stable_id
from tests.support.stores import Postgres, new_place
from tests.support.traces import healthy, loop

_FEW = 10_000
_FLAGGED_SHARE = 0.04
_SERVICES = 5
_TASK_TYPES = 20
_INSTANCES = 40
_TIMES = 40
_BATCH = 500


def trace_id_of(number: int) -> int:
    return random.Random(number).getrandbits(128)


def records(first: int = 0) -> Iterator[RunRecord]:
    """Runs of 16 steps with ids of their own, a second apart. A conversation has three, and one in 25 is flagged."""
    made: list[RunRecord] = []
    engine = Engine(Settings(), lambda _: None, to_store=made.append)
    reader = Reader(Settings())
    for span in (*healthy(8).spans, *loop(8).spans):
        engine.add(reader.step(span))
    engine.close("ended")
    ordinary, flagged = (each for each in made if isinstance(each, RunRecord))
    chance = random.Random(first)
    for number in count(first):
        run = flagged if chance.random() < _FLAGGED_SHARE else ordinary
        ids = chance.randbytes(len(run.gate.spans.packed_ids))
        root_id = int.from_bytes(ids[-8:])
        service = f"service-{number // 7 % _SERVICES}"
        task_type = f"task-{number % _TASK_TYPES}"
        yield replace(
            _with_fingerprint(run, stable_id(service, task_type)[:16]),
            trace_id=trace_id_of(number),
            root_id=root_id,
            latest_span_id=root_id,
            service=service,
            instance=f"pod-{number % _INSTANCES}",
            task_type=task_type,
            conversation=f"conversation-{number // 3}",
            end=float(round(ordinary.end) - _FEW + number),
            totals=replace(run.totals, tokens=Tokens(chance.randrange(100_000), chance.randrange(5_000))),
            gate=replace(run.gate, spans=replace(run.gate.spans, root_id=root_id, packed_ids=ids)),
        )


def _with_fingerprint(run: RunRecord, fingerprint: str) -> RunRecord:
    findings = tuple(replace(each, fingerprint=fingerprint) for each in run.findings)
    episodes = tuple(Episode(each.first, replace(each.last, fingerprint=fingerprint)) for each in run.episodes)
    return replace(run, findings=findings, episodes=episodes)


def add(store: Store, runs: Iterable[RunRecord]) -> None:
    """In batches, as a detector does."""
    runs = iter(runs)
    while batch := list(islice(runs, _BATCH)):
        with store.write() as tx:
            RunUpdates(tx, Settings(), time.time()).add_runs(batch)


def fill(store: Store, runs: int, seeds: int = _FEW) -> None:
    """Store some runs, and copy their rows by SQL under other ids and earlier times until there are enough."""
    add(store, islice(records(), seeds))
    with store.write() as tx:
        if tx.db.dialect.name == "sqlite":
            tx.db.exec_driver_sql("PRAGMA cache_size = -1000000")
        for copy in range(1, runs // seeds):
            for table in (schema.runs, schema.run_names, schema.run_spans):
                columns = [_copied(column, copy, seeds) for column in table.c]
                tx.db.execute(
                    insert(table).from_select(table.c.keys(), select(*columns).where(table.c.position <= seeds))
                )
        _copy_tallies(tx.db, max(runs // seeds, 1), seeds)
        if tx.db.dialect.name == "postgresql":
            tx.db.exec_driver_sql("SET LOCAL statement_timeout = 0; ANALYZE")  # as autovacuum would have


def _copy_tallies(db: Connection, copies: int, seeds: int) -> None:
    """Each copy's hours are the originals', moved back as its runs are, to the hour."""
    table = schema.tallies
    hourly = db.execute(select(table).where(table.c.seconds == HOUR)).all()
    sums: defaultdict[tuple[object, ...], list[tuple[int, ...]]] = defaultdict(list)
    for copy, seconds, each in product(range(copies), (HOUR, DAY), hourly):
        sums[seconds, start_of(each.start - copy * seeds, seconds), *each[2:8]].append(each[8:])
    rows = [(*key, *map(sum, zip(*counts, strict=True))) for key, counts in sums.items()]
    db.execute(delete(table))
    db.execute(insert(table), [dict(zip(table.c.keys(), each, strict=True)) for each in rows])


def _copied(column, copy: int, seeds: int):
    if column.name in ("id", "trace_id"):
        return func.substr(column, 4).concat(f"{copy:03x}")
    if column.name == "conversation":
        return func.substr(f"{copy:03x}-", 1).concat(column)
    shifts = {"position": copy * seeds, "ended_ms": -copy * seeds * 1_000, "span_id": copy}
    return column + shifts[column.name] if column.name in shifts else column


def tasks(store: Store, seeds: int = _FEW) -> dict[str, Callable[[], object]]:
    """A copied row holds the record of its original, so verdicts go to the originals."""
    chance = random.Random(0)

    def verdict() -> None:
        failure = Evaluation(
            "overall", time.time(), trace_id_of(chance.randrange(seeds)), 0, label="fail", evaluator_type="human"
        )
        (answer,) = give_verdicts(store, Settings(), [LateVerdict(failure)])
        if answer.reason != "admitted":
            raise SystemExit(f"the verdict was not taken: {answer}")

    def page(**filters) -> None:
        with store.read() as tx:
            tx.lists.page(Query(**filters))

    return {
        "A verdict that gives an entry": verdict,
        "The latest 50 runs": page,
        "50 runs from the middle, by tokens": lambda: page(sort="tokens", after="50000.1"),
        "One service's flagged runs, by waste": lambda: page(
            service="service-1", only="flagged", sort="wasted", limit=25
        ),
        "The looping runs": lambda: page(looping=True, sort="wasted"),
        "The dearest 50 that wait for a verdict": lambda: page(only="pending", sort="tokens"),
        "A search for part of a tool's name": lambda: page(search=("earc",)),
        "A search for a conversation": lambda: page(search=(f"conversation-{chance.randrange(400, seeds // 3)}",)),
        "A search for the start of a trace id": lambda: page(
            search=(f"{trace_id_of(chance.randrange(seeds)):032x}"[:8],)
        ),
        "A search that finds nothing": lambda: page(search=("nothing",)),
    }


def milliseconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return 1_000 * (time.perf_counter() - started)


def runs_a_second(store: Store, first: int) -> float:
    new = list(islice(records(first), 10 * _BATCH))
    return 1_000 * len(new) / milliseconds(lambda: add(store, new))


def bytes_on_disk(store: Store) -> int:
    with store.read() as tx:
        if tx.db.dialect.name == "sqlite":
            return store.path.stat().st_size
        return tx.db.scalar(select(func.pg_database_size(func.current_database())))


def compare(postgres: Postgres | None, many: int) -> None:
    with new_place(postgres) as few_place, new_place(postgres) as many_place:
        small = few_place.open()
        large = many_place.open()
        fill(small, _FEW)
        fill(large, many)
        row("Bytes a run on disk", f"{bytes_on_disk(large) / many:,.0f}")
        with small.read() as tx:
            row("The same, as history.max_bytes counts them", f"{tx.status().run_bytes / _FEW:,.0f}")
        with_many = tasks(large)
        for name, with_few in tasks(small).items():
            # In turns, so that other load on the machine falls on both alike.
            pairs = [(milliseconds(with_few), milliseconds(with_many[name])) for _ in range(_TIMES)]
            few, more = (statistics.median(column) for column in zip(*pairs, strict=True))
            row(name, f"{more / few:.2f} × ({more:.1f} ms against {few:.1f})", "about 1 ×")
        row("Runs stored a second", f"{runs_a_second(large, many):,.0f} against {runs_a_second(small, many):,.0f}")


def main(many: int) -> None:
    print(f"  SQLite, with {many:,} runs against {_FEW:,}", flush=True)
    compare(None, many)
    print("  PostgreSQL", flush=True)
    with Postgres(durable=True) as postgres:
        compare(postgres, many)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
