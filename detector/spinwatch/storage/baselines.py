"""The baselines in the store, which adds up what each process learned and hands back the sum."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, delete, select, tuple_

from spinwatch.engine.baselines import Buckets, Key, StoredBuckets, merged, surplus
from spinwatch.storage.schema import baselines, insert_new, last_position

_decode = msgspec.json.Decoder(StoredBuckets).decode


class BaselineRows:
    """One row for each service and task type."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def all(self) -> dict[Key, Buckets]:
        """The one that learned a run last comes last."""
        rows = self._db.execute(select(baselines).order_by(baselines.c.position))
        return {(row.service, row.task_type): _decode(row.buckets) for row in rows}

    def add(self, learned: Mapping[Key, Buckets], keep: int | None = None) -> dict[Key, Buckets]:
        """Add what was learned, keep at most so many baselines, and return them all."""
        shared = self.all()
        if not learned:
            return shared
        for key, buckets in learned.items():
            shared[key] = merged(shared.pop(key, {}), buckets)
        forgotten = surplus(shared.items(), keep=keep or len(shared))
        for key in forgotten:
            del shared[key]
        rows = [
            {"service": key[0], "task_type": key[1], "position": position, "buckets": _encode(shared[key])}
            for position, key in enumerate(learned, last_position(self._db, baselines) + 1)
            if key in shared
        ]
        keys = tuple_(baselines.c.service, baselines.c.task_type)
        self._db.execute(delete(baselines).where(keys.in_([*learned, *forgotten])))
        insert_new(self._db, baselines, rows)
        return shared


def _encode(buckets: Buckets) -> str:
    return msgspec.json.encode(buckets).decode()
