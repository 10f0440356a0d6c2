"""The receiver's path without its network, against a clock that is turned by hand."""

import math
import random
import threading
import time

import pytest

from spinwatch import Settings
from spinwatch.formats.batch import Batch
from spinwatch.receiver.reorder_buffer import ReorderBuffer
from spinwatch.runtime.detector import Detector
from spinwatch.testing import InMemoryExporter
from tests.support.judging import CAPTURES, SCENARIOS, capture_files, judge_batch, read, scenario, verdicts_of
from tests.support.programs import until
from tests.support.traces import Trace, history, loop


def receive(batches, pause=60, **settings):
    """The events, with `pause` seconds between one request and the next."""
    memory = InMemoryExporter()
    detector = Detector(Settings(**settings).checked(), [memory])
    detector.start()
    sequencer = ReorderBuffer(detector)
    for number, batch in enumerate([*batches, None]):
        while sequencer.release(number * pause if batch is not None else math.inf):
            pass
        if batch is not None:
            sequencer.add(batch, 1_000, number * pause)
    assert detector.queued == 0
    detector.close()
    detector.join(time.monotonic() + 60)
    assert not detector.errors.counts
    return memory.events


def one_by_one(spans):
    return [Batch([span]) for span in spans]


def whole(name):
    return scenario(name) if name in SCENARIOS else read(*capture_files(name))


@pytest.mark.parametrize("name", [*SCENARIOS, *CAPTURES])
def test_spans_that_come_one_by_one_with_the_root_last_give_scans_verdicts(name):
    batch = whole(name)
    spans = sorted(batch.spans, key=lambda span: (span.end, span.root - span.start))
    events = receive([Batch(logs=batch.logs), *one_by_one(spans)])
    signals = "repetition", "verifier"
    assert verdicts_of(events, signals) == verdicts_of(judge_batch(batch).events, signals)


@pytest.mark.parametrize("name", [*SCENARIOS, *CAPTURES])
def test_spans_that_come_twice_and_shuffled_give_scans_verdicts(name):
    batch = whole(name)
    spans = random.Random(name).sample(batch.spans * 2, 2 * len(batch.spans))
    events = receive([Batch(spans[: len(spans) // 2]), Batch(spans), Batch(logs=batch.logs)], pause=0.1)
    signals = "repetition", "verifier"
    assert verdicts_of(events, signals) == verdicts_of(judge_batch(batch).events, signals)


def expensive(root, **step):
    trace = Trace(root)
    for _ in range(15):
        trace.model(tokens=1_000, **step)
    return trace


def costs_found(*traces):
    spans = [
        span
        for trace in (*history(name="cheap", service="shop"), *history(name="shop"), *traces)
        for span in trace.spans
    ]
    return [
        (event.task_type, event.data["step"]) for event in receive(one_by_one(spans)) if event.name.endswith("detected")
    ]


@pytest.mark.parametrize("attribute", ["spinwatch.task.type", "gen_ai.agent.name"])
def test_cost_is_judged_during_the_run_when_steps_carry_the_task_type(attribute):
    assert costs_found(expensive("cheap", **{attribute: "cheap"})) == [("cheap", 11)]


def test_without_a_task_type_cost_waits_for_the_root():
    assert costs_found(expensive("research")) == []
    assert costs_found(expensive("cheap")) == [("cheap", 15)]


def test_an_agents_name_is_not_trusted_once_it_has_misled():
    first = Trace("research")
    first.model(**{"gen_ai.agent.name": "cheap"})
    assert costs_found(first, expensive("research", **{"gen_ai.agent.name": "cheap"})) == []


def test_spans_that_take_too_much_room_are_judged_early_and_not_dropped():
    assert receive(one_by_one(loop().spans), pause=0, server={"max_pending_bytes": 1})


def test_a_step_that_comes_with_its_wrapper_joins_the_steps_that_came_without_it():
    trace = Trace()
    with trace.inside("workflow", {}):
        for _ in range(4):
            trace.call("search", {"query": "refund policy"}, "No article matches.")
    spans = trace.spans
    events = receive([*one_by_one(spans[:-3]), Batch(spans[-3:])])
    assert [event.data["evidence"]["repeats"] for event in events if "evidence" in event.data] == [4]


def test_a_reader_gets_the_lock_in_the_middle_of_a_batch():
    def read():
        with detector.between_spans():
            done.append("read")

    detector = Detector(Settings(), [])
    done = []
    reader = threading.Thread(target=read)
    with detector.lock:
        for span in detector.giving_way(["first", "second"]):
            done.append(span)
            if span == "first":
                reader.start()
                until(detector._turnstile.locked)
    assert done == ["first", "read", "second"]
