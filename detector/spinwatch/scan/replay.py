"""Replay saved telemetry through the engine."""

from __future__ import annotations

import math
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from spinwatch.dialects.reader import Reader
from spinwatch.engine.baselines import Buckets, Key
from spinwatch.engine.engine import Engine
from spinwatch.engine.history import Trail
from spinwatch.engine.lineage import lineage
from spinwatch.engine.run import Run
from spinwatch.errors import UserError
from spinwatch.formats.batch import Batch
from spinwatch.model.events import Event
from spinwatch.model.spans import LogRecord, Span
from spinwatch.model.steps import Evaluation
from spinwatch.scan.sorter import Sorter
from spinwatch.settings import Settings
from spinwatch.text.embeddings import similarity_for

# Finished runs wait this many traces for a second record of their calls before they are reported.
_ENDED_RUNS = 500


@contextmanager
def sorted_input(batches: Iterable[Batch], settings: Settings) -> Iterator[Sorter]:
    sorter = Sorter(Reader(settings))
    try:
        for batch in batches:
            sorter.add(batch)
        yield sorter
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot write temporary data ({error}); set TMPDIR to a folder with more room") from None
    finally:
        sorter.close()


class Replay:
    """One pass over a sorter. Iterating yields each run once it is over and the gate has decided."""

    def __init__(
        self,
        sorter: Sorter,
        settings: Settings,
        *,
        emit: Callable[[Event], None] = lambda _: None,
        history: Mapping[Key, Buckets] | None = None,
        trail_chars: int = 0,
    ) -> None:
        self._sorter, self._reader = sorter, Reader(settings)
        self._finished: deque[Run] = deque()
        self.spans = 0
        self.engine = Engine(
            replace(settings, limits=replace(settings.limits, max_ended_runs=_ENDED_RUNS)),
            emit,
            lambda: 0.0,
            similarity=similarity_for(settings),
            retire=self._finished.append,
            trail_for=lambda _: Trail(trail_chars) if trail_chars else None,
            twin_seconds=math.inf,
        )
        self.engine.baselines.adopt(history or {})

    def __iter__(self) -> Iterator[Run]:
        for trace_id in self._sorter.traces():
            for item in self._sorter.items(trace_id):
                self._feed(item)
            self.engine.finish(trace_id)
            self.engine.settle()
            yield from self._drain()
        self.engine.flush()
        for item in self._sorter.strays():
            self._feed(item)
        self.engine.close("ended")
        yield from self._drain()

    def _drain(self) -> Iterator[Run]:
        while self._finished:
            yield self._finished.popleft()

    def _feed(self, item: Span | LogRecord | Evaluation) -> None:
        if isinstance(item, Span):
            self.spans += 1
            for log in self._sorter.content(item):
                self._reader.log(log)
            self.engine.add(self._reader.step(item), lineage(item, self._sorter.ancestor))
        elif (evaluation := self._reader.log(item) if isinstance(item, LogRecord) else item) is not None:
            self.engine.evaluate(evaluation)
