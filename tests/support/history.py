"""A detector with a store, on a clock that a test turns, and that a test can restart."""

import sqlite3
import time
from contextlib import contextmanager
from pathlib import Path

from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import LateVerdict
from spinwatch.runtime.detector import Detector
from spinwatch.storage.late_verdicts import give_verdicts
from spinwatch.testing import InMemoryExporter
from spinwatch_exporters.journal import JournalExporter
from tests.support.stores import Place


class Station:
    """Its `memory` holds the events of all its lives. `place` is a Place, a folder, or None for no store."""

    def __init__(self, place, **settings):
        self.settings = Settings(**settings).checked()
        self.place = Place(place) if isinstance(place, Path) else place
        self.journal = self.place and self.place.open("detector")
        self.memory = InMemoryExporter()
        self._now = 0.0
        self._start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def feed(self, *items):
        """Spans and log records, in this order."""
        reader = Reader(self.settings)
        with self.detector.lock:
            for item in items:
                if hasattr(item, "event"):
                    self.detector.engine.evaluate(reader.log(item))
                else:
                    self.detector.engine.add(reader.step(item))

    def play(self, *traces):
        for trace in traces:
            self.feed(*trace.spans)
        self.wait()

    def wait(self, seconds=5):
        self.detector.advance(self._now)
        self._now += seconds
        self.detector.advance(self._now)
        assert self.detector.flush(time.monotonic() + 60)

    def stop(self):
        self.detector.close()
        self.detector.join(time.monotonic() + 60)
        assert not self.detector.errors.counts

    def restart(self):
        self.stop()
        self._start()

    def verdict(self, trace, label="fail", name="overall", *, span_id=0, at=None, **fields):
        """As the command gives it, by default a person's."""
        fields.setdefault("evaluator_type", "human")
        evaluation = Evaluation(name, at or time.time(), trace.trace_id, span_id, label=label, **fields)
        return give_verdicts(self.journal, Settings(), [LateVerdict(evaluation)])[0]

    def run(self, trace):
        return self.place.run(trace.trace_id)

    @property
    def announced(self):
        """The entries and withdrawals that the exporters got, by the last word of their names."""
        return [event.name.rpartition(".")[2] for event in self.memory.events if "reflection" in event.name]

    def _start(self):
        keepers = [JournalExporter(self.journal)] if self.journal else []
        self.detector = Detector(self.settings, [self.memory, *keepers])
        self.detector.start()


@contextmanager
def sqlite_steps(monkeypatch):
    """A list with an item for each step of SQLite's engine, which measures work without a clock."""
    steps = []
    real = sqlite3.connect

    def connect(*arguments, **options):
        db = real(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(None), 1)
        return db

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect)
        yield steps
