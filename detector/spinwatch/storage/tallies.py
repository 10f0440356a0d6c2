"""The sums of the stored runs by hour and by day, so that an overview does not have to read the runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import astuple
from sqlalchemy import Connection, delete, func, select

from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Usage
from spinwatch.model.waste import DAY, HOUR, Symptom, Tally, start_of, tallies_of
from spinwatch.storage.schema import tallies, upsert
from spinwatch.text.basics import printable

_KEY = ("seconds", "start", "service", "task_type", "fingerprint", "model")
_SUMS = ("runs", "flagged", "tokens", "input", "output", "cached", "cache_writes")
# A span can claim any count, and a column must hold the sum of millions of runs.
_MAX_COUNT = 2**40


class Tallies:
    """A run that changes is first taken out again, so a change to `tallies_of` needs a new version of the store."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def since(self, start: int, seconds: int, service: str | None = None) -> list[Tally]:
        """By hour or by day, as `seconds` says."""
        names = tallies.c["start", "model", "service", "task_type", "fingerprint", "signal", "subject"]
        query = select(*names, *tallies.c[_SUMS]).where(tallies.c.seconds == seconds, tallies.c.start >= start)
        if service:
            query = query.where(tallies.c.service == printable(service))
        return [
            Tally(
                start=row[0],
                model=row[1],
                symptom=Symptom(*row[2:7]),
                runs=row[7],
                flagged=row[8],
                tokens=row[9],
                usage=Usage(*row[10:]),
            )
            for row in self._db.execute(query).all()
        ]

    def reach_back_to(self, start: int, seconds: int) -> bool:
        """Whether any run ended in that hour or day, or earlier."""
        first = self._db.scalar(select(func.min(tallies.c.start)).where(tallies.c.seconds == seconds))
        return first is not None and first <= start

    def change(self, removed: Iterable[RunRecord], added: Iterable[RunRecord]) -> None:
        changes: defaultdict[tuple[object, ...], Counter[str]] = defaultdict(Counter)
        symptoms: dict[tuple[object, ...], Symptom] = {}
        for sign, runs in ((-1, removed), (1, added)):
            for tally in (tally for run in runs for tally in tallies_of(run)):
                counts = (tally.runs, tally.flagged, tally.tokens, *astuple(tally.usage))
                change = {name: sign * min(count, _MAX_COUNT) for name, count in zip(_SUMS, counts, strict=True)}
                for key in _keys_of(tally):
                    changes[key].update(change)
                    symptoms[key] = tally.symptom
        rows = [_row(key, symptoms[key], sums) for key, sums in changes.items() if any(sums.values())]
        if rows:
            insert = upsert(self._db, tallies)
            summed = {name: tallies.c[name] + insert.excluded[name] for name in _SUMS}
            self._db.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=summed), rows)
        if lowered := {key[1] for key, sums in changes.items() if min(sums.values()) < 0}:
            among = tallies.c.seconds.in_((HOUR, DAY)), tallies.c.start.in_(lowered)
            self._db.execute(delete(tallies).where(*among, *(tallies.c[name] == 0 for name in _SUMS)))


def _keys_of(tally: Tally) -> list[tuple[object, ...]]:
    symptom = tally.symptom
    # The parts of a model's key have tabs between them.
    names = [printable(symptom.service), printable(symptom.task_type), symptom.fingerprint]
    names.append(printable(tally.model, lines=True))
    return [(seconds, start_of(tally.start, seconds), *names) for seconds in (HOUR, DAY)]


def _row(key: tuple[object, ...], symptom: Symptom, sums: Counter[str]) -> dict[str, object]:
    return {
        **dict(zip(_KEY, key, strict=True)),
        "signal": symptom.signal,
        "subject": printable(symptom.subject),
        **sums,
    }
