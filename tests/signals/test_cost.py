import random

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from spinwatch import Settings
from spinwatch.cli.main import app
from spinwatch.formats.batch import Batch
from spinwatch.scan.replay import Replay, sorted_input
from tests.support.judging import Scan, batch_of, judge, judge_batch
from tests.support.otlp import write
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


@pytest.mark.parametrize(("runs", "quiet", "flagged"), [(1, 3_000, 5_000), (5, 150, 170), (10, 38, 42), (19, 10, 12)])
def test_the_first_runs_are_used_with_a_margin_that_narrows(runs, quiet, flagged):
    assert not judge(*history(runs, tokens=100), spending(1, quiet * 100)).findings
    assert judge(*history(runs, tokens=100), spending(1, flagged * 100)).verdicts == [("cost", "warning")]


def test_with_no_history_the_cap_applies():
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


def looping(tokens):
    trace = Trace()
    for _ in range(5):
        trace.call("search", {"query": "refunds"}, "No article matches.", tokens=tokens // 5)
    return trace


def crashing(tokens):
    trace = spending(1, tokens)
    trace.error = "RecursionError"
    return trace


def ending_on_a_failed_call(tokens):
    trace = Trace()
    trace.call("fetch", {"id": trace.trace_id}, f"no route to shard {trace.trace_id}", tokens=tokens, error="down")
    return trace


@pytest.mark.parametrize("runaway", [looping, crashing, ending_on_a_failed_call])
def test_a_storm_of_runaways_does_not_become_normal(runaway):
    runs = judge(*history(), *(runaway(50_000) for _ in range(100))).runs
    assert all(("cost", "critical") in Scan([run], []).verdicts for run in runs[20:])


@pytest.mark.parametrize("broken", [crashing, ending_on_a_failed_call])
def test_an_outage_teaches_nothing(broken):
    scan = judge(*(broken(20) for _ in range(60)), *history(30), *(broken(20) for _ in range(60)), *history(1))
    assert "cost" not in dict(scan.verdicts)
    assert scan.run["median_tokens"] == pytest.approx(1_000, rel=0.02)


def test_lone_calls_without_content_teach_no_median():
    calls = [replace(spending(1, 100).steps[0], parent_id=0, root=True) for _ in range(30)]
    assert judge_batch(Batch(calls, [])).run["median_tokens"] is None


@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_lasting_change_of_level_is_adopted_within_three_dozen_runs(factor):
    tokens = round(10_000 * factor)
    runs = judge(*history(500, tokens=10_000), *history(36, tokens=tokens)).runs
    assert runs[-1]["median_tokens"] == pytest.approx(tokens, rel=0.02)
    assert not any(run["findings"] for run in runs[506:])


def test_a_task_type_that_takes_turns_between_two_levels_pages_only_at_first():
    days = [*history(80, tokens=100_000), *history(80, tokens=500)]
    later = [*history(80, tokens=100_000), *history(80, tokens=500), *history(5, tokens=100_000)]
    assert ("cost", "critical") not in judge(*days, *later).verdicts


@pytest.mark.parametrize("seed", range(12))
def test_no_run_of_a_healthy_fleet_is_critical_and_every_runaway_is(seed):
    """Mixed sizes, outages, drift, a lasting change and restarts."""
    rng = random.Random(seed)
    long_share, long_size = rng.choice([0, 0.2, 0.4, 0.6]), rng.uniform(5, 200)
    level, drift = rng.uniform(100, 1_000), rng.uniform(0.997, 1.003)
    change_at, change = rng.randrange(100, 300), rng.choice([0.3, 1, 8, 60])
    baselines, number = {}, 0
    for _ in range(8):
        traces, expected = [], []
        for _ in range(50):
            number += 1
            level *= drift * (change if number == change_at else 1)
            size = long_size if rng.random() < long_share else 1
            settled = number > 36 and not 0 <= number - change_at < 36
            traces.append(spending(2, round(level * size * rng.uniform(0.5, 1.5) / 2)))
            expected.append(False if settled else None)
        if settled:
            traces.append(spending(2, round(30 * level * (long_size if long_share else 1) * 1.5 / 2)))
            expected.append(True)
        outage = [crashing(10) for _ in range(rng.choice([0, 0, 60]))]
        with sorted_input([batch_of(*traces, *outage)], Settings()) as sorter:
            replay = Replay(sorter, Settings(), baselines=baselines)
            critical = [run.peak_severity == "critical" for run in replay]
        baselines = {key: sketch.buckets for key, sketch in replay.engine.baselines.items()}
        assert [got for got, want in zip(critical, expected, strict=False) if want is not None] == [
            want for want in expected if want is not None
        ]


@pytest.mark.parametrize(
    ("costs", "noted"),
    [
        ([300, 320, 280, 15_000, 17_000] * 8, True),
        ([300, 320, 280, 1_500, 1_700] * 8, False),
        ([round(100 * 1.2**step) for step in range(40)], False),
    ],
)
def test_scan_and_doctor_say_when_a_task_type_holds_two_kinds_of_job(tmp_path, costs, noted):
    path = tmp_path / "runs.json"
    write(path, *(spending(1, cost) for cost in costs))
    for command in ("scan", "doctor"):
        output = " ".join(CliRunner().invoke(app, [command, str(path)]).output.split())
        assert ("agent holds two kinds of job: 24 runs of about" in output) is noted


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
