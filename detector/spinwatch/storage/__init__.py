"""The store: runs, entries, verdicts, records, actions and baselines, in SQLite or PostgreSQL.

SQLAlchemy is slow to import, so the functions here load it only when they are called.
"""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from spinwatch.errors import UserError
from spinwatch.settings import Settings

if TYPE_CHECKING:
    from spinwatch.storage.store import Access, Store


def open_store(settings: Settings, access: Access = "detector") -> Store | None:
    """The store that the settings name, if any. Nothing is read or written until it is used."""
    folder = settings.state_dir and os.path.abspath(os.path.expanduser(settings.state_dir))
    return _open(settings.store, folder, access)


def existing_store(settings: Settings) -> Store:
    """For a command, which should not start a new store because of a mistyped name."""
    store = open_store(settings, "command")
    if store is None:
        raise UserError("no state folder; give --state-dir or --store, or set SPINWATCH_STATE_DIR or SPINWATCH_STORE")
    if not store.exists:
        raise UserError(f"{store.name}: no store here; a detector with this setting makes it")
    return store


def temporary_store(folder: Path | None = None) -> Store:
    """One that ends with this process or, in a `folder` of their own, with a group of processes."""
    from spinwatch.storage.sqlite import FileStore  # noqa: PLC0415 - loads SQLAlchemy
    from spinwatch.storage.store import MemoryStore  # noqa: PLC0415 - as above

    return MemoryStore() if folder is None else FileStore(folder, durable=False)


@lru_cache(maxsize=16)
def _open(url: str | None, folder: str | None, access: Access) -> Store | None:
    """The users of a store in one process share its connections."""
    if url:
        try:
            from spinwatch.storage.postgres import PostgresStore  # noqa: PLC0415 - optional
        except ImportError:
            raise UserError("the store setting needs the `postgres` extra; install spinwatch[postgres]") from None
        return PostgresStore(url, access)
    if folder:
        from spinwatch.storage.sqlite import FileStore  # noqa: PLC0415 - loads SQLAlchemy

        return FileStore(Path(folder), access)
    return None
