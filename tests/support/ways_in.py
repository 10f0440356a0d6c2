"""Play the same traces through the processor, the receiver's buffer and scan, on the data's own clock."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

from msgspec.structs import replace

from spinwatch import Settings
from spinwatch.formats.batch import Batch
from spinwatch.receiver.reorder_buffer import ReorderBuffer
from spinwatch.runtime.detector import Detector
from spinwatch.scan.replay import Replay, sorted_input
from spinwatch.sdk import processor, worker
from spinwatch.testing import InMemoryExporter
from tests.support.judging import Host, detections


@dataclass
class Outcome:
    events: list
    tasks: dict
    baselines: dict
    evictions: dict

    @property
    def findings(self):
        """A finding that is announced again has the same id, and so counts once."""
        return sorted(set(detections(self.events)))

    @property
    def entries(self):
        return sorted((event.name, event.id) for event in self.events if "reflection" in event.name)

    @property
    def counts(self):
        """Of all task types together, since a receiver may learn a run's only with its root."""
        totals = Counter()
        for task in self.tasks.values():
            for name in ("runs", "flagged_runs", "model_calls", "tool_calls", "input_tokens", "wasted_tokens"):
                totals[name] += getattr(task, name)
            totals.update(task.decisions)
        return +totals


def _outcome(events, engine):
    baselines = {key: sketch.buckets for key, sketch in engine.baselines.items()}
    return Outcome(events, engine.counters.tasks, baselines, engine.counters.evictions)


def by_scan(spans, **overrides):
    settings = Settings(**overrides).checked()
    events = []
    with sorted_input([Batch(spans)], settings) as sorter:
        replay = Replay(sorter, settings, emit=events.append)
        list(replay)
    assert not replay.errors.counts
    return _outcome(events, replay.engine)


def by_receiver(spans, **overrides):
    """Each span is a request of its own, sent as it ends."""
    memory = InMemoryExporter()
    detector = Detector(Settings(**overrides).checked(), [memory])
    detector.start()
    buffer = ReorderBuffer(detector)
    for span in sorted(spans, key=lambda span: span.end):
        detector.advance(span.end)
        buffer.add(Batch([replace(span, local_parent=not span.root)]), 1_000, span.end)
        while buffer.release(math.inf):
            pass
    detector.close()
    detector.join(time.monotonic() + 60)
    assert not detector.errors.counts
    return _outcome(memory.events, detector.engine)


def by_processor(spans, **overrides):
    """Through the real SDK. The worker catches up before each span ends, so that it sees the same open spans."""
    clock = SimpleNamespace(now=0.0)
    turned_by_hand = SimpleNamespace(monotonic=lambda: clock.now, perf_counter=time.perf_counter, sleep=time.sleep)

    def wait_until(moment):
        running = processor.worker_of(host.processor)
        running.ask(lambda: None, clock.now + 60)
        clock.now = moment
        running.ask(lambda: running.detector.advance(moment), moment + 60)

    with mock.patch.object(worker, "time", turned_by_hand):
        host = Host(**overrides)
        host.play_spans(spans, before_each=wait_until)
        wait_until(clock.now)
    host.provider.shutdown()
    detector = processor.worker_of(host.processor).detector
    assert not detector.errors.counts
    return _outcome(host.memory.events, detector.engine)


WAYS_IN = by_scan, by_receiver, by_processor
