"""The packed timeline, against the full history of the same run."""

from hypothesis import given
from hypothesis import strategies as st

from spinwatch import Settings
from spinwatch.scan.replay import Replay, sorted_input
from tests.support.judging import batch_of
from tests.support.traces import Trace, loop


def report_of(trace):
    with sorted_input([batch_of(trace)], Settings()) as sorter:
        (report,) = Replay(sorter, Settings(), emit=lambda _: None, transcript_chars=100)
    return report


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.integers(0, 10**6)), min_size=1, max_size=20))
def test_it_holds_what_the_history_does_but_the_content(calls):
    trace = Trace()
    for tool, failed, tokens in calls:
        trace.call(tool, "private", "private", tokens=tokens, error="broken" if failed else None)
    report = report_of(trace)

    def shape(steps):
        return [(step.number, step.tool, step.failed, step.repeat_weight > 0, step.tokens) for step in steps]

    assert shape(report.timeline.steps()) == shape(report.transcript)
    assert "private" not in repr(report.timeline)


def test_a_long_run_keeps_its_start_and_its_end_in_two_kilobytes():
    timeline = report_of(loop(500)).timeline
    numbers = [step.number for step in timeline.steps()]
    assert numbers == [*range(1, 17), *range(889, 1_001)]
    assert len(timeline.packed_steps) < 2_000


def test_countless_tools_and_extreme_scores_fit():
    trace = Trace()
    trace.call("first", tokens=2**40)
    trace.score("quality", score=0.95, mark=0.9)
    trace.score("size", score=1e300)
    trace.score("style", score=0.83)
    for number in range(40):
        trace.tool(f"tool{number}", number, number)
    timeline = report_of(trace).timeline
    assert timeline.steps()[-1].tool == "(other)"
    assert [(each.name, each.pass_mark, each.passed) for each in timeline.scores()] == [
        ("quality", 0.9, True),
        ("size", None, None),
        ("style", None, None),
    ]
    assert timeline.scores()[2].score == 0.83
