"""Verdicts that wait for their run to end, or to arrive."""

from __future__ import annotations

from collections.abc import Collection

import msgspec
from sqlalchemy import Connection, delete, func, select

from spinwatch.model.spans import trace_hex
from spinwatch.model.verdicts import LateVerdict
from spinwatch.storage.schema import insert_new, last_position, waiting
from spinwatch.text.basics import digest

_KEPT = 10_000
_decode = msgspec.json.Decoder(LateVerdict).decode


class WaitingVerdicts:
    """The latest of them, by position."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def add(self, verdicts: Collection[LateVerdict]) -> int:
        """Keep each once, and return how many were new."""
        if not verdicts:
            return 0
        last = last_position(self._db, waiting)
        rows = []
        for position, verdict in enumerate(verdicts, last + 1):
            body = msgspec.json.encode(verdict)
            key = {
                "trace_id": trace_hex(verdict.evaluation.trace_id),
                "digest": verdict.row or digest(body.decode()) >> 1,
            }
            rows.append({"position": position, **key, "body": body})
        insert_new(self._db, waiting, rows)
        new = self._db.execute(select(func.count()).where(waiting.c.position > last)).scalar_one()
        self._db.execute(delete(waiting).where(waiting.c.position <= last + new - _KEPT))
        return new

    def of_traces(self, trace_ids: Collection[int] | None = None) -> dict[int, LateVerdict]:
        """Without `trace_ids`, all of them."""
        if trace_ids is not None and not trace_ids:
            return {}
        query = select(waiting.c.position, waiting.c.body).order_by(waiting.c.position)
        if trace_ids is not None:
            query = query.where(waiting.c.trace_id.in_(list(map(trace_hex, trace_ids))))
        return {position: _decode(body) for position, body in self._db.execute(query)}

    def remove(self, positions: Collection[int]) -> None:
        if positions:
            self._db.execute(delete(waiting).where(waiting.c.position.in_(positions)))
