import json

import pytest

from tests.support import otlp
from tests.support.judging import DATA
from tests.support.programs import json_lines, spinwatch
from tests.support.traces import Trace, healthy, history, loop


@pytest.fixture
def traces(tmp_path):
    return otlp.write(tmp_path / "traces.jsonl", healthy(), loop())


def test_json_has_a_line_for_each_run_and_nothing_else(traces):
    done = spinwatch("scan", "-", "--json", stdin=traces.read_bytes())
    quiet, flagged = json_lines(done.stdout)
    assert (done.returncode, done.stderr, quiet["findings"]) == (0, "", [])
    assert (flagged["model_calls"], flagged["tool_calls"], flagged["input_tokens"]) == (8, 8, 800)
    assert {"signal", "severity", "trace_id", "span_id", "summary"} <= flagged["findings"][0].keys()


def test_the_report_for_people_explains_each_flagged_run_and_what_could_not_work(tmp_path):
    stuck = loop()
    for score in (0.8, 0.84, 0.79, 0.83, 0.78, 0.82, 0.8):
        stuck.model(f"Draft {score}")
        stuck.score("quality", score=score, mark=0.9, by="llm_judge", model="gpt-4o")
    text = " ".join(spinwatch("scan", otlp.write(tmp_path / "t", *history(), stuck)).stdout.split())
    for part in ("search returned the same result 8 times", "since step 3", "1.5 times the median", "▃█▂▇▁▆"):
        assert part in text
    assert "no entry (not_independent): the judge and the agent are both openai models" in text
    assert "warming up" in text
    assert "no scores" in text


@pytest.mark.parametrize(("level", "code"), [("warning", 1), ("critical", 0)])
def test_fail_on_sets_the_exit_code(traces, level, code):
    assert spinwatch("scan", traces, "--fail-on", level).returncode == code


def test_events_are_written_as_json_lines(traces, tmp_path):
    spinwatch("scan", traces, "--events", tmp_path / "events")
    names = [event["event"] for event in json_lines((tmp_path / "events").read_text())]
    assert names == ["spinwatch.loop.detected", "spinwatch.loop.resolved"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["missing.json"], "missing.json: no such file"),
        (["other.json"], 'other.json line 1: not OTLP (no "resourceSpans")'),
        (["traces.jsonl", "--config", "bad.toml"], "bad.toml: unknown setting cost.multipel"),
        (["traces.jsonl", "--events", "traces.jsonl"], "would be overwritten"),
        (["traces.jsonl", "--html", "nowhere/report.html"], "cannot be written"),
    ],
)
def test_bad_input_gets_one_clear_line_and_exit_2(traces, tmp_path, arguments, said):
    (tmp_path / "other.json").write_text('{"a": 1}')
    (tmp_path / "bad.toml").write_text("[cost]\nmultipel = 3")
    done = spinwatch("scan", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr


@pytest.mark.parametrize("command", ["scan", "doctor"])
def test_control_characters_and_markup_in_spans_never_reach_the_terminal(tmp_path, command):
    nasty = "[/bold] \x1b]0;title\x07\x1b[2J\x9b\u202e"
    runs = [Trace(nasty), Trace(nasty)]
    for trace in runs * 6:
        trace.call(nasty, nasty, nasty)
    done = spinwatch(command, otlp.write(tmp_path / "t", *runs))
    assert "[/bold]" in done.stdout
    assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize(
    ("capture", "dialect", "repetition", "remedy"),
    [
        ("langgraph-genai-default/loop", "OpenTelemetry GenAI", "no", "CAPTURE_MESSAGE_CONTENT"),
        ("langgraph-openinference/loop-long", "OpenInference", "yes", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
        ("langgraph-openinference-redacted/healthy", "OpenInference", "no", "OPENINFERENCE_HIDE"),
        ("vercel-ai-6/loop", "Vercel AI SDK", "yes", "record_evaluation"),
    ],
)
def test_doctor_names_the_dialect_and_what_to_switch_on(capture, dialect, repetition, remedy):
    done = spinwatch("doctor", "--json", DATA / "frameworks" / f"{capture}.otlp.jsonl.gz")
    report = json.loads(done.stdout)
    assert list(report["dialects"]) == [dialect]
    assert report["signals"][0]["works"] == repetition
    assert remedy in done.stdout
