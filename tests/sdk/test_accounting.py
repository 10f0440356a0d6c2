"""Every span is accounted for in the metrics: it was judged, was a duplicate, or was counted as lost."""

import random
from collections import Counter

import pytest
from prometheus_client import CollectorRegistry

from spinwatch.sdk import worker
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.sdk.test_bounds import worker_held
from tests.support.judging import Host
from tests.support.traces import Trace


def steps_of_runs(chance, runs):
    """The steps of runs whose roots never come, mixed, with some sent twice."""
    queues = []
    for _ in range(runs):
        trace = Trace()
        for number in range(chance.randint(1, 12)):
            trace.call("read", {"page": number}, "word " * chance.choice([1, 400, 20_000]))
        queues.append([step for step in trace.steps for _ in range(1 + (chance.random() < 0.1))])
    while queues:
        queue = chance.choice(queues)
        yield queue.pop(0)
        queues = [each for each in queues if each]


@pytest.mark.parametrize("seed", range(5))
def test_under_overload_eviction_and_shutdown_no_span_goes_uncounted(seed, monkeypatch):
    monkeypatch.setattr(worker, "_SHARE_FOR_JUDGING", 0)
    chance = random.Random(seed)
    steps = list(steps_of_runs(chance, 60))
    registry = CollectorRegistry()
    limits = {"queue_size": 60, "queue_bytes": 1_000_000, "max_runs": 10}
    host = Host(PrometheusExporter(registry=registry), limits=limits)
    waiting = steps[:-5]
    while len(waiting) > 100:
        burst = chance.choice([5, 30, 100])
        with worker_held(host):
            host.send(waiting[:burst])
        del waiting[:burst]
        host.processor.force_flush()
    host.send(waiting)
    host.processor.shutdown()
    host.send(steps[-5:])

    totals = Counter()
    for family in registry.collect():
        for sample in family.samples:
            totals[sample.name.removeprefix("spinwatch_")] += sample.value
            totals[sample.labels.get("reason") or sample.labels.get("kind")] += sample.value
    assert totals["steps_total"] + totals["duplicate_spans_total"] + totals["dropped_total"] == len(steps)
    assert all(totals[name] for name in ("duplicate_spans_total", "queue_full", "after_shutdown", "run"))
