"""The store in a state folder: one SQLite file, which the processes of one machine may share."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import OperationalError

from spinwatch.errors import StoreError
from spinwatch.forks import forks
from spinwatch.storage.privacy import make_private, make_state_folder
from spinwatch.storage.schema import VERSION
from spinwatch.storage.store import Access, Store

FILE_NAME = "journal.sqlite3"
_RETRY_SECONDS = 0.01
# For each connection to a file, the id of the process that opened it.
_openers: list[int] = []


class FileStore(Store):
    """Each transaction has a connection of its own, since a fork must not inherit one."""

    def __init__(self, folder: Path, access: Access = "detector", *, durable: bool = True) -> None:
        self.folder = folder
        self.path = folder.absolute() / FILE_NAME
        self.durable = durable
        super().__init__(str(self.path), access)

    def _create_engine(self) -> Engine:
        return create_engine("sqlite://", creator=self._open, poolclass=NullPool)

    def _open(self) -> sqlite3.Connection:
        if not self.path.exists():
            return sqlite3.connect(":memory:", isolation_level=None)  # a reader makes no file
        # A reader of a write-ahead log makes files beside it, which a read-only folder does not allow.
        is_backup = not (os.access(self.path.parent, os.W_OK) or Path(f"{self.path}-wal").exists())
        uri = f"{self.path.as_uri()}?immutable={int(is_backup)}"
        return sqlite3.connect(uri, timeout=0, isolation_level=None, uri=True)

    @contextmanager
    def _connect(self, *, write: bool) -> Iterator[tuple[Connection, int]]:
        """It waits for a lock with no connection open, so that a fork need not wait too."""
        if set(_openers) - {os.getpid()}:
            raise StoreError(f"{self.name}: this process was forked during a transaction, so it cannot use the file")
        deadline = time.monotonic() + self._patience
        while True:
            begun = False
            try:
                with _kept_from_forks():
                    if write:
                        self._make_file()
                    with self._engine.connect() as db:
                        version = self._begin(db, write=write)
                        begun = True
                        yield db, version
                        return
            except OperationalError as error:
                is_locked = getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if begun or not is_locked or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)

    def _make_file(self) -> None:
        """SQLite gives its side files the rights of this one."""
        make_state_folder(self.path.parent)
        if not self.path.exists():  # closing a file of its own would drop SQLite's locks on it
            sqlite3.connect(self.path).close()
        make_private(self.path)

    def _begin(self, db: Connection, *, write: bool) -> int:
        if write and db.exec_driver_sql("PRAGMA user_version").scalar_one() <= VERSION:
            # With a write-ahead log, a reader such as a backup holds up no writer.
            db.exec_driver_sql("PRAGMA journal_mode = WAL")
        db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        return int(db.exec_driver_sql("PRAGMA user_version").scalar_one())


@contextmanager
def _kept_from_forks() -> Iterator[None]:
    """Surrounds a connection. SQLite notes its locks in memory, so a child that inherits one could damage the file."""
    with forks.postponed():
        _openers.append(pid := os.getpid())
        try:
            yield
        finally:
            _openers.remove(pid)
