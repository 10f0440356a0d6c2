"""A crash at any statement of the migration or of a batch leaves the journal whole."""

import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from spinwatch.reflections.workflow import Workflow
from spinwatch.storage.journal import Journal
from spinwatch.storage.run_history import Query, RunHistory
from tests.support.judging import DATA
from tests.support.programs import run

# Forks a child for each statement, which is killed just before it, on a copy of the journal of its own.
KILLED_AT_EACH_STATEMENT = """
import itertools, os, shutil, signal, sqlite3, sys
from pathlib import Path
from tests.support.history import Station
from tests.support.traces import failed_run, loop

def child(folder, fatal):
    statements, real = itertools.count(), sqlite3.connect
    def connect(*arguments, **options):
        db = real(*arguments, **options)
        db.execute("PRAGMA cache_size = 1")  # so that a transaction reaches the file before its commit
        db.set_trace_callback(lambda _: next(statements) == fatal and os.kill(os.getpid(), signal.SIGKILL))
        return db
    sqlite3.connect = connect
    station = Station(folder)
    for batch in range(2):
        station.play(failed_run(), loop())
        (folder / f"committed-{batch}").touch()
    os._exit(0)

source = Path(sys.argv[1])
for _ in range(50):
    loop()  # uses up the ids of the traces that the stored journal has
for fatal in itertools.chain(range(20), itertools.count(20, 9)):
    folder = shutil.copytree(source, source.with_name(f"killed-{fatal}"))
    if not (pid := os.fork()):
        child(folder, fatal)
    print(status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    if status != -signal.SIGKILL:
        break
"""


@pytest.fixture
def version_1(tmp_path):
    return shutil.copytree(DATA / "formats" / "v1", tmp_path / "v1")


def rows_of(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite3")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        tables = {name: set(db.execute(f"SELECT * FROM {name}")) for name in ("events", "outbox", "history")}
        return db.execute("PRAGMA user_version").fetchone()[0], tables


def test_a_kill_during_the_migration_or_a_batch_loses_nothing_that_was_committed(version_1, tmp_path):
    _, before = rows_of(version_1)
    done = run(sys.executable, "-c", KILLED_AT_EACH_STATEMENT, version_1)
    *killed, last = map(int, done.stdout.split())
    assert (set(killed), last) == ({-signal.SIGKILL}, 0), done.stderr
    seen = set()
    for folder in tmp_path.glob("killed-*"):
        version, after = rows_of(folder)
        assert all(before[name] <= after[name] for name in before)
        runs = RunHistory(Journal(folder)).page(Query()).runs
        assert len(runs) >= 2 * len(list(folder.glob("committed-*")))
        assert len(after["events"] - before["events"]) == sum(each.has_entry for each in runs)
        assert Journal(folder).claim(0)[2]["event"] == "spinwatch.reflection.entry"
        assert list(Workflow(Journal(folder)).read().records) == ["R1"]
        seen.add((version, len(runs)))
    assert seen >= {(1, 0), (2, 0), (2, 2), (2, 4)}


def test_reading_leaves_an_earlier_journal_as_it_is(version_1):
    before = (version_1 / "journal.sqlite3").read_bytes()
    assert RunHistory(Journal(version_1)).page(Query()).runs == ()
    assert list(Workflow(Journal(version_1)).read().records) == ["R1"]
    assert (version_1 / "journal.sqlite3").read_bytes() == before
