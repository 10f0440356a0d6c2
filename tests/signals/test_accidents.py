"""No verdict hangs on an accident of length, wording, size or timing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch.formats.batch import Batch
from tests.support.judging import Host, judge, judge_batch
from tests.support.traces import Trace, healthy, history, loop

NEUTRAL = ["balance", "spending", "depending", "terrors", "unfailing", "brunch", "booked", "appending", "token"]
QUERIES = [
    "refund policy for kettles",
    "kettle refund policy rules",
    "policy on refund of a kettle",
    "the refund policy, kettles",
]


def verdicts(result, arguments=lambda _: {}, times=8, wait=0):
    trace = Trace()
    for number in range(times):
        trace.call("look", arguments(number), result(number))
        trace.wait(wait)
    return judge(trace).verdicts


def padding(size):
    return " ".join(f"row{'abcdefg'[number % 7]}{number}" for number in range(size))[:size]


@given(st.integers(0, 20_000) | st.sampled_from([36, 64, 100, 128, 256, 500, 1_024, 4_096]))
def test_a_verdict_does_not_change_with_the_length_of_a_result(size):
    def reworded(number):
        return {"query": QUERIES[number % 4] + " please" * (number // 4)}

    assert verdicts(lambda _: f"Error: no access. {padding(size)}"[: max(size, 20)], reworded)
    assert verdicts(lambda number: f"At 10:15:{number:02} it read {padding(size)}")
    assert not verdicts(lambda number: f"{padding(size)} rows done: {number * 7}")


@given(st.lists(st.sampled_from(NEUTRAL), min_size=1, max_size=3))
def test_a_verdict_does_not_change_with_neutral_words(words):
    def outcome(noun):
        return verdicts(lambda _: f"Your {noun} this month is 40 euros in total", times=20, wait=4)

    assert outcome(" ".join(words)) == outcome("total") != []


@given(st.integers(1, 10**15) | st.integers(15 * 10**8, 2 * 10**9), st.integers(1, 10**7))
def test_a_verdict_does_not_change_with_the_size_of_its_numbers(first, gain):
    assert not verdicts(lambda number: {"bytes_copied": first + number * gain})
    assert verdicts(lambda _: {"bytes_copied": first})


@pytest.mark.parametrize("rows", [5, 40, 400])
def test_timestamps_do_not_hide_a_loop_in_a_long_result(rows):
    assert verdicts(lambda number: [{"host": f"web{row}", "ts": 1_790_000_000 + number + row} for row in range(rows)])


def test_one_span_from_the_future_hides_nothing():
    trace = Trace()
    for _ in range(10):
        trace.tool("search", {}, "Error: no access")
    first, *rest = trace.spans
    from_the_future = replace(first, end=first.end + 3_600)
    assert judge_batch(Batch([from_the_future, *rest])).findings
    with Host() as host:
        for span in (from_the_future, *rest):
            host.play_spans([span, trace.spans[-1]] if span is not rest[-1] else [span], leave_open=True)
        assert host.events


@pytest.mark.parametrize("criteria", [16, 17, 100])
def test_any_number_of_evaluators_is_followed(criteria):
    trace = Trace()
    for number in range(8):
        trace.model(f"Draft {number}")
        for name in range(criteria):
            trace.score(f"criterion_{name}", score=0.4, mark=0.9)
    assert ("verifier", "warning") in judge(trace).verdicts


def test_drafts_that_are_unknown_are_not_the_same_draft():
    trace = Trace()
    for number, code in enumerate(["x = 1", "total = 2", "pass\n" * 60]):
        trace.call("write", {"code": code}, f"wrote version {number}")
        trace.score(score=0.5, mark=0.9, why=["name is unclear", "no docstring", "returns nothing"][number])
    assert not judge(trace).findings


@pytest.mark.parametrize(
    ("traces", "settings"),
    [
        ([loop(25)], {"repetition": {"warn_after": 20}}),
        ([*history(), healthy(45, tokens=1_000)], {"cost": {"multiple": 40}}),
    ],
)
def test_a_warning_threshold_above_the_critical_one_still_warns_first(traces, settings):
    assert judge(*traces, **settings).findings[0]["severity"] == "warning"


@pytest.mark.parametrize("number", [1, 3, 1_000])
def test_a_call_that_happens_to_take_as_long_as_its_argument_is_no_pause(number):
    trace = Trace()
    for _ in range(6):
        trace.call("refund", {"order": number}, "That order is closed.", seconds=number % 999)
    assert judge(trace).verdicts == [("repetition", "warning")]
