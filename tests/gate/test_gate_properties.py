"""No sequence of spans yields an entry without an independent, fresh, failing verdict, and none leaves two."""

from hypothesis import given
from hypothesis import strategies as st

from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from tests.support.judging import judge
from tests.support.traces import Trace

EVALUATORS = [
    ({"by": "human"}, True),
    ({"by": "deterministic", "who": "ci", "authored": False}, True),
    ({"by": "deterministic"}, False),
    ({"by": "llm_judge", "model": "gemini-2.5-pro"}, True),
    ({"by": "deterministic", "authored": True}, False),
    ({"by": "llm_judge", "model": "gpt-4o-mini"}, False),
    ({"by": "llm_judge", "model": "mystery"}, False),
    ({}, False),
]
OUTCOMES = [
    ({"label": "fail"}, False),
    ({"score": 0.1, "mark": 0.5}, False),
    ({"label": "pass"}, True),
    ({"score": 0.1}, None),
    ({"label": "fail", "error": "timeout"}, None),
]
verdicts = st.tuples(st.sampled_from(["tests", "review"]), st.sampled_from(EVALUATORS), st.sampled_from(OUTCOMES))
actions = st.lists(st.just("work") | st.tuples(st.sampled_from([Trace.score, Trace.score_run]), verdicts), max_size=12)


def build(script, late):
    """The run, and each verdict as (name, evaluator, independent, passed, fresh)."""
    trace, given_verdicts = Trace(), []
    trace.call("edit", {"patch": 0}, "applied")
    for position, action in enumerate([*script, *((Trace.score_late, each) for each in late)]):
        if action == "work":
            trace.call("edit", {"patch": position + 1}, "applied")
            continue
        record, (name, (evaluator, independent), (outcome, passed)) = action
        if record is Trace.score and position:
            trace.tool("final_answer", {}, "ok")  # gives this verdict a later time than the one before
        record(trace, name, **evaluator, **outcome, **({"after": 5 + position} if record is Trace.score_late else {}))
        if passed is not None:
            given_verdicts.append((name, str(evaluator), independent, passed, "work" not in script[position:]))
    return trace, given_verdicts


def deserves_entry(given_verdicts):
    latest = {(name, who): (passed, fresh) for name, who, independent, passed, fresh in given_verdicts if independent}
    passed_names = {name for (name, _), (passed, _) in latest.items() if passed}
    return any(fresh and not passed and name not in passed_names for (name, _), (passed, fresh) in latest.items())


@given(actions, st.lists(verdicts, max_size=3))
def test_a_run_is_admitted_exactly_when_the_table_says_so(script, late):
    trace, given_verdicts = build(script, late)
    assert len(judge(trace).named("entry")) == deserves_entry(given_verdicts)


@given(actions, st.lists(verdicts, max_size=3), st.data())
def test_no_order_repeat_or_delay_leaves_an_undeserved_or_second_entry(script, late, data):
    trace, given_verdicts = build(script, late)
    items = [*trace.spans, *trace.logs]
    resent = data.draw(st.lists(st.sampled_from(items), max_size=8))
    events, now, reader = [], [0.0], Reader(Settings())
    engine = Engine(Settings(), events.append)
    for item in data.draw(st.permutations([*items, *resent, *[None] * 4])):
        if item is None:
            now[0] += 10
            engine.advance(now[0])
        elif hasattr(item, "event"):
            engine.evaluate(reader.log(item))
        else:
            engine.add(reader.step(item))
    engine.close("ended")
    names = [event.name for event in events if "reflection" in event.name]
    in_turn = ["spinwatch.reflection.entry", "spinwatch.reflection.withdrawn"] * len(names)
    assert names == in_turn[: len(names)]
    if names:
        assert any(independent and not passed for _, _, independent, passed, _ in given_verdicts)
    if len(names) % 2:
        assert deserves_entry(given_verdicts)
