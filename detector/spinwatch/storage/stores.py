"""Where baselines are shared. A store adds up what each process learned and hands back the sum."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Protocol

import msgspec
from msgspec import Meta, Struct

from spinwatch.engine.baselines import MAX_BUCKET, Buckets, Key, merged, surplus
from spinwatch.errors import UserError
from spinwatch.storage.forks import open_connections
from spinwatch.storage.privacy import make_private, make_state_folder

VERSION = 1
FILE_NAME = "baselines.json"
StoredBuckets = dict[Annotated[int, Meta(ge=0, le=MAX_BUCKET)], Annotated[float, Meta(ge=0, le=1e9)]]
_LOCK_SECONDS = 5
_log = logging.getLogger("spinwatch")


class Store(Protocol):
    """Where baselines outlive a process."""

    def exchange(self, learned: Mapping[Key, Buckets]) -> Mapping[Key, Buckets]:
        """Add `learned` to the store, all of it or nothing, and return everything that it holds."""


class _Stored(Struct):
    """One baseline, as the file holds it."""

    service: str
    task_type: str
    buckets: StoredBuckets


class _Versioned(Struct):
    """Just enough of the file to tell its version."""

    version: int


class _File(_Versioned):
    """The file of baselines."""

    baselines: list[_Stored]


class FileStore:
    """`baselines.json` in a state folder. Several processes may share it."""

    def __init__(self, folder: Path, size: int) -> None:
        self.path = folder / FILE_NAME
        self._size = size

    def read(self) -> dict[Key, Buckets]:
        """Raises ValueError for a damaged file, and UserError for one from a later release."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return {}
        if (version := msgspec.json.decode(data, type=_Versioned).version) != VERSION:
            raise UserError(f"{self.path} has format version {version} and this release reads {VERSION}; upgrade")
        stored = msgspec.json.decode(data, type=_File).baselines
        return {(each.service, each.task_type): each.buckets for each in stored}

    def exchange(self, learned: Mapping[Key, Buckets]) -> Mapping[Key, Buckets]:
        if not learned:
            return self._read_or_set_aside()
        make_state_folder(self.path.parent)
        with open_connections.one_more(), _locked(self.path.with_suffix(".lock")):
            shared = self._read_or_set_aside()
            for key, buckets in learned.items():
                shared[key] = merged(shared.pop(key, {}), buckets)
            for key in surplus(shared.items(), keep=self._size):
                del shared[key]
            kept = [_Stored(*key, buckets) for key, buckets in shared.items()]
            write_atomically(self.path, msgspec.json.encode(_File(VERSION, kept)), private=True)
        return shared

    def _read_or_set_aside(self) -> dict[Key, Buckets]:
        try:
            return self.read()
        except (ValueError, RecursionError) as error:
            aside = self.path.with_name(f"{FILE_NAME}.damaged-{time.time_ns()}")
            self.path.rename(aside)
            _log.warning(
                "%s is damaged (%s); it was kept as %s and baselines start afresh", self.path, error, aside.name
            )
            return {}


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace `path` so that a reader, or a crash, finds the old content or the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            if private:
                make_private(draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock between processes. SQLite's works on every platform and dies with its holder."""
    import sqlite3  # noqa: PLC0415 - only with a state folder

    lock = sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)
    try:
        make_private(path)
        lock.execute("BEGIN EXCLUSIVE")
        yield
    finally:
        lock.close()
