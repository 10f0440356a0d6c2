"""What every store does: transactions, the check of its version, and errors that name it."""

from __future__ import annotations

import os
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, Engine, StaticPool, create_engine
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from spinwatch.error_log import describe
from spinwatch.errors import LaterStoreError, StoreError
from spinwatch.forks import forks
from spinwatch.storage import migration
from spinwatch.storage.schema import VERSION
from spinwatch.storage.transaction import Transaction

Access = Literal["detector", "command", "lessons"]
"""Who uses a store. Only a detector migrates one in order to read it, and a reader of lessons waits least."""

# Fewer than a server has threads, so that those who wait for a slow store leave some for metrics and guards.
MAX_TRANSACTIONS = 16
_PATIENCE_SECONDS = 10.0
_LESSONS_PATIENCE_SECONDS = 1.0


class Store(ABC):
    """A database with Spinwatch's tables. Any thread and any forked child may use it.

    Its transactions raise `StoreError` if it cannot be reached, read or written.
    """

    # Whether it outlives the processes that use it, and whether other processes may use it.
    durable = True
    shared = True
    # Where earlier releases kept their baselines.
    folder: Path | None = None

    def __init__(self, name: str, access: Access) -> None:
        self.name = name
        self._access = access
        self._patience = _LESSONS_PATIENCE_SECONDS if access == "lessons" else _PATIENCE_SECONDS
        self._copy: tuple[object, MemoryStore] | None = None
        self._begin_in_this_process()

    @property
    def exists(self) -> bool:
        with self._transaction(write=False) as (_, version):
            return version > 0

    def refuse_later_version(self) -> None:
        """Raises `LaterStoreError`. A store that is merely down is no reason not to start."""
        try:
            with self._transaction(write=False):
                pass
        except LaterStoreError:
            raise
        except StoreError:
            return

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """All of it or nothing. Writers take turns, so what one has read stays true until it commits."""
        with self._transaction(write=True) as (db, version):
            if version < VERSION:
                self._prepare(db)
                migration.in_place(db, version, self.folder)
            tx = Transaction(db)
            yield tx
            tx.runs.flush()

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """The store as it stood at one moment."""
        current: Store = self
        with self._transaction(write=False) as (db, version):
            if version == VERSION:
                yield Transaction(db)
                return
            if self._access != "detector":
                current = self._migrated_copy(db, version)
        with current.write() as tx:
            yield tx

    @abstractmethod
    def _create_engine(self) -> Engine: ...

    @abstractmethod
    def _connect(self, *, write: bool) -> AbstractContextManager[tuple[Connection, int]]:
        """A connection whose transaction has begun, and the version of the tables: 0 if there are none."""

    def _prepare(self, db: Connection) -> None:
        """Make ready for the tables, and mark them as this version's."""
        db.exec_driver_sql(f"PRAGMA user_version = {VERSION}")

    def _begin_in_this_process(self) -> None:
        self._engine = self._create_engine()
        # Many rows go in one statement. With a statement for each, a busy interpreter would make each row wait.
        self._engine.dialect.use_insertmanyvalues_wo_returning = True
        self._slots = threading.BoundedSemaphore(MAX_TRANSACTIONS)
        self._pid = os.getpid()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[tuple[Connection, int]]:
        if self._pid != os.getpid():
            self._begin_in_this_process()
        slots = self._slots
        if not slots.acquire(blocking=False):
            raise StoreError(f"{self.name}: too many requests are waiting for it")
        try:
            with self._connect(write=write) as (db, version):
                if version > VERSION:
                    raise LaterStoreError(
                        f"{self.name} has format version {version} and this release reads {VERSION}; upgrade"
                    )
                yield db, version
                db.commit()
        except DBAPIError as error:
            if _is_about_a_value(error):
                raise
            # Later lines may quote a row.
            raise StoreError(f"{self.name}: {str(error.orig).partition(os.linesep)[0]}") from None
        except OSError as error:
            raise StoreError(f"{self.name}: {describe(error)}") from None
        finally:
            slots.release()

    def _migrated_copy(self, db: Connection, version: int) -> MemoryStore:
        """Reading changes nothing, so a backup can be read, and an earlier release can go on writing."""
        # Each write of an earlier release made and removed a file in the folder.
        changed = self.folder.stat().st_mtime_ns if self.folder and self.folder.exists() else None
        if self._copy is None or self._copy[0] != changed:
            copy = MemoryStore()
            with copy.write() as tx:
                migration.copy_earlier(db, version, self.folder, tx, only_records=self._access == "lessons")
            self._copy = changed, copy
        return self._copy[1]


class MemoryStore(Store):
    """One that ends with its process."""

    durable = False
    shared = False

    def __init__(self) -> None:
        super().__init__("the store in memory", "detector")

    def _create_engine(self) -> Engine:
        self._lock = threading.RLock()
        return create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False),
            poolclass=StaticPool,
        )

    @contextmanager
    def _connect(self, *, write: bool) -> Iterator[tuple[Connection, int]]:
        with self._lock, forks.postponed(), self._engine.connect() as db:
            db.exec_driver_sql("BEGIN")
            yield db, db.exec_driver_sql("PRAGMA user_version").scalar_one()


def _is_about_a_value(error: DBAPIError) -> bool:
    """Whether the database is well, and refuses something that it was given. Trying again would not help."""
    too_large = (getattr(error.orig, "sqlstate", None) or "").startswith("54")
    return too_large or isinstance(error, DataError | IntegrityError)
