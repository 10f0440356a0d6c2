"""The same spans give the same findings, counts and gate decisions by every way in."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.traces import Trace
from tests.support.ways_in import by_processor, by_receiver, by_scan

IDLE = 60
TYPED = {"spinwatch.task.type": "support"}

simple = st.one_of(
    st.tuples(st.just("repeat"), st.integers(1, 6), st.sampled_from([0.2, 2 * IDLE])),
    st.tuples(st.just("progress"), st.integers(1, 3)),
    st.tuples(st.just("wait"), st.sampled_from([1, 2 * IDLE])),
    st.tuples(st.just("score"), st.sampled_from([0.2, 0.4, 0.95]), st.sampled_from(["human", None])),
    st.tuples(st.just("recorded twice")),
)
scripts = st.lists(simple | st.tuples(st.just("delegate"), st.lists(simple, min_size=1, max_size=3)), max_size=6)


def act(trace, script):
    trace.model(calls="search", **TYPED)
    for action, *values in script:
        if action == "repeat":
            for _ in range(values[0]):
                trace.call("search", {"query": "refund policy"}, "No article matches.", seconds=values[1])
        elif action == "progress":
            for _ in range(values[0]):
                page = len(trace.steps)
                trace.call("read", {"page": page}, f"The section about order {page} says to wait {page * 7} days.")
        elif action == "wait":
            trace.wait(values[0])
        elif action == "score":
            trace.model(f"Draft number {len(trace.steps)}")
            trace.score(score=values[0], mark=0.9, by=values[1])
        elif action == "recorded twice":
            with trace.inside("chat", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}):
                trace.model(calls="search")
        else:
            with trace.agent("helper"):
                act(trace, values[0])


@settings(max_examples=60)
@given(st.lists(scripts, min_size=1, max_size=2), st.data())
def test_generated_runs_come_out_the_same(runs, data):
    spans = []
    for script in runs:
        trace = Trace(attributes=TYPED, **({"start": spans[-1].end + 1} if spans else {}))
        act(trace, script)
        spans += trace.spans
    resent = data.draw(st.lists(st.sampled_from(spans), max_size=3))
    limits = {"idle_seconds": IDLE}
    scanned = by_scan([*spans, *resent], limits=limits)
    for live in (by_receiver([*spans, *resent], limits=limits), by_processor(spans, limits=limits)):
        assert live.findings == scanned.findings
        assert live.counts == scanned.counts
        assert live.entries == scanned.entries
        assert live.baselines == scanned.baselines


@pytest.mark.parametrize("off", ["repetition", "verifier", "cost"])
@settings(max_examples=30)
@given(scripts)
def test_switching_one_signal_off_leaves_the_others_alone(off, script):
    def first_alarms(**overrides):
        events = by_scan(trace.spans, **overrides).events
        found = [(event.data["signal"], event.data["step"]) for event in events if event.name.endswith("detected")]
        return {signal: step for signal, step in reversed(found) if signal != off}

    trace = Trace()
    act(trace, script * 3)
    assert first_alarms(**{off: {"enabled": False}}) == first_alarms()
