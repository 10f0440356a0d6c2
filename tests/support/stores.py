"""A place for a store, in either database. The fixtures are shared through conftest.py."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from spinwatch import Settings
from spinwatch.model.actions import RunId
from spinwatch.storage import open_store
from spinwatch.storage.query import Query
from tests.support.programs import free_address, until

DATABASES = ["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)]


class Postgres:
    """Debian's PostgreSQL on a free loopback port. Unless `durable`, it does not wait for the disk."""

    def __init__(self, *, durable=False):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
        if not installed:
            pytest.skip("PostgreSQL is not installed; .ci/run shows where it comes from")
        self.address = free_address()
        self._programs = installed[-1]
        self._durable = durable
        self._numbers = itertools.count()
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="spinwatch-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        options = "--auth=trust", "--username=spinwatch", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"
        assert self._run("initdb", *options).wait() == 0
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self._folder)

    def start(self):
        port = self.address.rpartition(":")[2]
        fsync = f"--fsync={'on' if self._durable else 'off'}"
        self.process = self._run("postgres", "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "300", fsync)
        until(self._is_ready)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown, and SIGQUIT a crash."""
        self.process.send_signal(how)
        self.process.wait(60)

    def url(self, database="postgres"):
        return f"postgresql://spinwatch@{self.address}/{database}"

    def execute(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as db:
            db.execute(statement)

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _is_ready(self):
        assert self.process.poll() is None, "PostgreSQL did not start"
        host, _, port = self.address.rpartition(":")
        return self._run("pg_isready", "-h", host, "-p", port, "-U", "spinwatch", "-d", "postgres").wait() == 0

    def _run(self, name, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        environment = {"PGDATA": self._folder}
        return subprocess.Popen([self._programs / name, *arguments], user=self._user, cwd="/", env=environment, **quiet)


class Place:
    """Where a store is, or will be: a state folder, or a PostgreSQL database by its URL."""

    def __init__(self, where):
        self.is_postgres = str(where).startswith("postgresql://")
        self.settings = {"store" if self.is_postgres else "state_dir": str(where)}
        self.flags = ["--store" if self.is_postgres else "--state-dir", str(where)]

    def open(self, access="command"):
        return open_store(Settings(**self.settings), access)

    def run(self, trace_id, job_id=0):
        with self.open().read() as tx:
            return tx.runs.get(RunId(trace_id, job_id))

    def page(self, **filters):
        with self.open().read() as tx:
            return tx.lists.page(Query(**filters))

    def add_events(self, *events, owed=False):
        with self.open().write() as tx:
            tx.events.add([event.to_dict() for event in events], owed=owed)

    def claim(self, seconds):
        with self.open().write() as tx:
            return tx.outbox.claim(seconds)

    def rows(self):
        """Everything in it, by table."""
        from spinwatch.storage.schema import metadata

        with self.open().read() as tx:
            return {name: set(tx.db.execute(table.select())) for name, table in metadata.tables.items()}


@contextmanager
def new_place(postgres=None):
    """A new database of this server, or else a new folder. It is removed afterwards."""
    if postgres is None:
        with tempfile.TemporaryDirectory() as folder:
            yield Place(folder)
        return
    url = postgres.new_database()
    yield Place(url)
    postgres.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres():
    """One server for all tests. A test that stops a server starts a `Postgres` of its own."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session", params=DATABASES)
def database(request):
    """What `new_place` takes."""
    return request.getfixturevalue("postgres") if request.param == "postgresql" else None


@pytest.fixture
def place(database):
    with new_place(database) as empty:
        yield empty
