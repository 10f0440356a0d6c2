"""The store of a fleet: the schema `spinwatch` in a PostgreSQL database. Needs the `postgres` extra."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, Engine, create_engine, insert, select

from spinwatch.errors import SettingsError
from spinwatch.storage.schema import VERSION, notes
from spinwatch.storage.store import MAX_TRANSACTIONS, Access, Store

_POOLED = 2
_WRITERS_LOCK = 0x7370696E77617463  # "spinwatc"
# So that a server which has gone is noticed in seconds. The URL may say otherwise.
_DEFAULTS = {
    "application_name": "spinwatch",
    "client_encoding": "utf8",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
# They are set for each transaction, so that they also hold behind a pooler. A process that freezes in its turn to write
# is cut off by the last of them.
_BEGIN = """
SET LOCAL search_path = spinwatch;
SET LOCAL jit = off;
SET LOCAL lock_timeout = {patience};
SET LOCAL statement_timeout = '30s';
SET LOCAL idle_in_transaction_session_timeout = '20s'
"""
_TO_WRITE = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_BEGIN}; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
_TO_READ = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_BEGIN}"
# Unlike the catalogue's cache, a query sees the tables that another process made while this one waited for its turn.
_HAS_TABLES = "SELECT 1 FROM pg_tables WHERE schemaname = 'spinwatch' AND tablename = 'notes'"


class PostgresStore(Store):
    """Writers take turns through one advisory lock, as they do in SQLite, so the same code is right for both."""

    def __init__(self, url: str, access: Access = "detector") -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # its message quotes the URL, with the password
            raise SettingsError("bad value for store: not a URL that PostgreSQL's libpq can read") from None
        self._conninfo = make_conninfo("", **(_DEFAULTS | given))  # type: ignore[arg-type]
        address = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        # A password that was not percent-encoded can end up in any of these parts.
        name = f"postgresql://{address}/{given.get('dbname', '')}"
        if "@" in name:
            raise SettingsError("bad value for store: percent-encode any @ or / in the password")
        super().__init__(name, access)

    def _create_engine(self) -> Engine:
        engine = create_engine(
            "postgresql+psycopg://",
            creator=partial(psycopg.connect, self._conninfo, prepare_threshold=None),
            pool_size=_POOLED,
            max_overflow=MAX_TRANSACTIONS - _POOLED,
            pool_pre_ping=True,
            use_native_hstore=False,
        )
        weakref.finalize(self, _close_pool, engine, os.getpid()).atexit = False
        return engine

    @contextmanager
    def _connect(self, *, write: bool) -> Iterator[tuple[Connection, int]]:
        with self._engine.connect() as db:
            db.exec_driver_sql((_TO_WRITE if write else _TO_READ).format(patience=round(1_000 * self._patience)))
            version = 0
            if db.exec_driver_sql(_HAS_TABLES).first():
                version = db.execute(select(notes.c.number).where(notes.c.name == "version")).scalar_one()
            yield db, version

    def _prepare(self, db: Connection) -> None:
        # An administrator may have made the schema for a user who has no right to make one.
        if not db.exec_driver_sql("SELECT 1 FROM pg_namespace WHERE nspname = 'spinwatch'").first():
            db.exec_driver_sql("CREATE SCHEMA spinwatch")
        notes.create(db)
        db.execute(insert(notes).values(name="version", number=VERSION))


def _close_pool(engine: Engine, pid: int) -> None:
    """A forked child leaves its parent's connections open."""
    engine.dispose(close=pid == os.getpid())
