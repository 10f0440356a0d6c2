import pytest

from tests.support.judging import judge
from tests.support.traces import Trace, history


def spending(calls, tokens=1_000, name="agent", **attributes):
    """A run that records no content."""
    trace = Trace(name)
    for _ in range(calls):
        trace.model(tokens=tokens, **attributes)
    return trace


def test_cost_alone_warns_at_ten_medians_and_is_critical_at_thirty():
    findings = judge(*history(), spending(50)).findings
    assert [(each["signal"], each["severity"], each["step"]) for each in findings] == [
        ("cost", "warning", 11),
        ("cost", "critical", 31),
    ]


def test_nine_medians_are_quiet():
    assert not judge(*history(), spending(9)).findings


def test_with_too_little_history_only_the_cap_applies():
    assert not judge(*history(19), spending(50)).findings
    findings = judge(spending(80, 100_000)).findings
    assert [(each["severity"], each["evidence"]["kind"]) for each in findings] == [
        ("warning", "above_cap"),
        ("critical", "above_cap"),
    ]


def test_a_configured_median_covers_the_warm_up():
    assert judge(spending(11), cost={"median": 1_000}).verdicts == [("cost", "warning")]


@pytest.mark.parametrize("other", [{"name": "cheap"}, {"service": "another"}])
def test_baselines_are_kept_by_service_and_task_type(other):
    assert not judge(*history(**other), spending(50)).findings


def test_a_storm_of_runaways_does_not_become_normal():
    runs = judge(*history(), *(spending(1, 50_000) for _ in range(300))).runs
    assert all(run["findings"] for run in runs[20:])


def test_the_median_follows_drift():
    scan = judge(*history(400), *history(400, tokens=4_000))
    assert not scan.findings
    assert scan.run["median_tokens"] == pytest.approx(4_000, rel=0.02)


def test_cached_tokens_count_unless_discounted():
    trace = spending(12, **{"gen_ai.usage.cache_read.input_tokens": 900})
    assert judge(trace, cost={"median": 1_000}).findings
    assert not judge(trace, cost={"median": 1_000, "cached_weight": 0.1}).findings


def test_two_signals_that_agree_are_critical():
    trace = Trace()
    for _ in range(6):
        trace.call("search", {"query": "refunds"}, "No article matches.", tokens=2_000)
    assert ("repetition", "critical") in judge(*history(), trace).verdicts


def session(tokens, cached=0):
    trace = Trace()
    for _ in range(10):
        trace.model(tokens=tokens // 10, **{"gen_ai.usage.cache_read.input_tokens": cached // 10})
    return trace


def test_cache_reads_count_near_their_price_against_the_cap_and_in_full_against_the_median():
    assert not judge(session(4_000_000, cached=3_900_000)).findings
    assert judge(session(4_000_000)).findings
    assert judge(session(4_000_000, cached=3_900_000), cost={"median": 300_000}).findings


def test_the_cap_rises_within_a_bound_for_a_task_type_whose_first_runs_are_all_dear():
    scan = judge(session(2_000_000), session(4_000_000), session(9_000_000))
    assert [bool(run["findings"]) for run in scan.runs] == [False, False, True]
