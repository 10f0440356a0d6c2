"""What earlier releases stored opens whole, after a crash too, and can be moved to PostgreSQL."""

import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import psycopg
import pytest

from spinwatch.reflections.workflow import Workflow
from tests.support.history import Station
from tests.support.judging import DATA
from tests.support.programs import free_address, python, run, spinwatch
from tests.support.stores import Place, new_place
from tests.support.traces import failed_run

# Forks a child for one statement after another, which is killed just before it, on a copy of the journal of its own.
KILLED_AT_EACH_STATEMENT = """
import itertools, os, shutil, signal, sqlite3, sys
from pathlib import Path
import spinwatch.runtime.store_sync, spinwatch.storage.sqlite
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
    station = Station(folder, history={"max_age_days": 1e6})
    for batch in range(2):
        station.play(failed_run(), loop())
        (folder / f"committed-{batch}").touch()
    os._exit(0)

source = Path(sys.argv[1])
for _ in range(50):
    loop()  # uses up the ids of the traces that the stored journal has
for fatal in itertools.count(0, 11):
    folder = shutil.copytree(source, source.with_name(f"killed-{fatal}"))
    if not (pid := os.fork()):
        child(folder, fatal)
    print(status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    if status != -signal.SIGKILL:
        break
"""


@pytest.fixture(params=["v1", "v2"])
def earlier(request, tmp_path):
    return shutil.copytree(DATA / "formats" / request.param, tmp_path / "earlier")


def version_of(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite3")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return db.execute("PRAGMA user_version").fetchone()[0]


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def copy(folder, place):
    done = spinwatch("store", "copy", "--state-dir", folder, *place.flags)
    assert done.returncode == 0, done.stderr
    return done.stdout.partition(": ")[2].strip()


@pytest.fixture
def target(postgres):
    with new_place(postgres) as empty:
        yield empty


def test_a_kill_during_the_migration_or_a_batch_loses_nothing_that_was_committed(earlier, tmp_path):
    before = Place(earlier).rows()
    done = run(sys.executable, "-c", KILLED_AT_EACH_STATEMENT, earlier)
    *killed, last = map(int, done.stdout.split())
    assert (set(killed), last) == ({-signal.SIGKILL}, 0), done.stderr
    seen = set()
    for folder in tmp_path.glob("killed-*"):
        after = Place(folder).rows()
        assert all(before[name] <= after[name] for name in ("events", "outbox", "record_steps", "runs", "actions"))
        runs = [row for row in after["runs"] - before["runs"] if row.owner is None]
        assert len(runs) >= 2 * len(list(folder.glob("committed-*")))
        assert len(after["events"] - before["events"]) == sum(not row.flagged for row in runs)
        seen.add((version_of(folder), len(runs)))
    assert seen >= {(version_of(earlier), 0), (3, 0), (3, 2), (3, 4)}


def test_the_migration_keeps_every_row(earlier):
    with closing(sqlite3.connect(earlier / "journal.sqlite3")) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        old = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in tables}
    assert "is up to date" in spinwatch("store", "migrate", "--state-dir", earlier).stdout
    new = Place(earlier).rows()
    assert version_of(earlier) == 3
    assert {row.body for row in new["events"]} == {row[-1] for row in old["events"]}
    assert set(map(tuple, new["record_steps"])) == set(old["history"])
    for name in {"outbox", "runs", "imported", "waiting", "unannounced", "actions"} & old.keys():
        assert len(new[name]) == len(old[name])
    assert bool(new["baselines"]) == (earlier / "baselines.json").exists()


def test_reading_leaves_an_earlier_journal_as_it_is(earlier):
    before = files_of(earlier)
    assert Workflow(Place(earlier).open()).read().entries
    assert Workflow(Place(earlier).open("lessons")).read().records == Workflow(Place(earlier).open()).read().records
    assert files_of(earlier) == before


@pytest.mark.integration
def test_a_folder_is_copied_whole_and_copying_again_changes_nothing(earlier, target):
    files = files_of(earlier)
    assert "0 events" not in copy(earlier, target)
    copied = target.rows()
    assert copy(earlier, target) == "0 runs, 0 events, 0 records, 0 actions, 0 baselines"
    assert (target.rows(), files_of(earlier)) == (copied, files)
    source = Place(earlier).rows()
    for name in source.keys() - {"notes", "outbox"}:
        assert copied[name] == source[name], name
    assert len(copied["outbox"]) == len(source["outbox"])


@pytest.mark.integration
def test_the_records_of_two_folders_get_ids_of_their_own(tmp_path, target):
    for name in ("first", "second"):
        with Station(tmp_path / name) as station:
            station.play(failed_run(name))
        Workflow(station.journal).start(station.memory.events[0].id)
    for name in ("first", "second", "first"):
        copy(tmp_path / name, target)
    Workflow(station.journal).decline("R1", "Ann", "no cause found")
    copy(tmp_path / "second", target)
    records = Workflow(target.open()).read().records
    assert {key: (each.entry["task_type"], each.state) for key, each in records.items()} == {
        "R1": ("first", "open"),
        "R2": ("second", "declined"),
    }


def test_a_store_from_a_later_release_is_refused_and_left_alone(place):
    def tables():
        if not place.is_postgres:
            return place.open().path.read_bytes()
        with psycopg.connect(place.flags[1]) as db:
            return [db.execute(f"SELECT * FROM spinwatch.{name}").fetchall() for name in ("notes", "runs", "events")]

    with place.open().write() as tx:
        mark = "UPDATE notes SET number = 4 WHERE name = 'version'" if place.is_postgres else "PRAGMA user_version = 4"
        tx.db.exec_driver_sql(mark)
    before = tables()
    ports = "--otlp-http", "127.0.0.1:0", "--otlp-grpc", "off", "--metrics", "off"
    for command in (["reflections", "list"], ["verdict", "ab" * 16, "--fail", "--by", "Ann"], ["serve", *ports]):
        done = spinwatch(*command, *place.flags)
        assert (done.returncode, "has format version 4" in done.stderr) == (2, True)
    with Station(place) as station:
        station.play(failed_run())
    assert (station.announced, tables()) == (["entry"], before)


@pytest.mark.parametrize("user", ["ann:s3cret", "ann:s3@cret", "ann:s3%cret", "ann:s3/cret"])
def test_no_message_shows_a_password(user):
    done = spinwatch("reflections", "list", "--store", f"postgresql://{user}@{free_address()}/runs")
    assert (done.returncode, "cret" in done.stderr, "Traceback" in done.stderr) == (2, False, False)


def test_importing_spinwatch_and_its_commands_loads_no_database_library():
    python("import sys, spinwatch, spinwatch.cli.main; assert not {'sqlalchemy', 'psycopg'} & sys.modules.keys()")
