"""`spinwatch runs`, against a live view."""

import json
import re

import pytest

from tests.support import otlp
from tests.support.live_view import BOTH_TOKENS, TOKEN, id_of, in_process
from tests.support.programs import Endpoint, free_address, spinwatch
from tests.support.traces import Trace, history, loop


@pytest.fixture
def served():
    with in_process(**BOTH_TOKENS, prices={"gpt-4o": {"input": 100, "output": 100}}) as started:
        yield started


def runs(served, *arguments, token=TOKEN):
    return spinwatch("runs", *arguments, SPINWATCH_PROMETHEUS_ADDRESS=served.address, SPINWATCH_VIEW_TOKEN=token)


def test_list_show_and_stop_as_text_and_as_json(served):
    looping = loop(20, "support\x1b[31m")
    over = loop(8, "billing")
    served.play(over)
    served.play(looping, leave_open=True)
    listed = runs(served, "list").stdout
    assert listed.index(id_of(looping)) < listed.index("History") < listed.index(id_of(over))
    assert "2,000 tokens ($0.20), of which 1,900 ($0.19) without progress" in listed
    found = json.loads(runs(served, "list", "billing", "--json").stdout)
    assert (found["looping"], [run["id"] for run in found["history"]]) == ([], [id_of(over)])
    assert "no guard to pick it up" in runs(served, "stop", id_of(looping), "--by", "Ana", "--note", "a\x1b]0;b").stdout
    shown = spinwatch("runs", "show", f"{served.url}/runs/{id_of(looping)}", SPINWATCH_VIEW_TOKEN=TOKEN).stdout
    assert all(
        part in shown for part in ("CRITICAL", ".+.R.R", "Ana asked for a stop", f"{served.url}/runs/{id_of(looping)}")
    )
    assert "\x1b" not in listed + shown


def test_marks_export_as_labels_that_calibrate_reads(served, tmp_path):
    healthy = loop(8)
    stuck = loop(20)
    served.play(healthy, stuck)
    marked = runs(served, "false-alarm", id_of(healthy), "--by", "Ana")
    assert ("false alarm" in marked.stdout, "a restart will forget it" in marked.stderr) == (True, True)
    assert json.loads(runs(served, "confirm", id_of(stuck), "--json").stdout)["status"] == "real loop"
    labels = tmp_path / "labels.csv"
    labels.write_text(runs(served, "labels").stdout)
    assert labels.read_text().split() == ["trace_id,label", f"{id_of(healthy)},healthy", f"{id_of(stuck)},stuck"]
    done = spinwatch("calibrate", otlp.write(tmp_path / "traces", *history(), healthy, stuck), "--labels", labels)
    assert done.returncode == 0, done.stderr


def test_each_failure_is_one_line_that_names_its_cause(served):
    failures = {
        "token is missing or wrong": runs(served, "list", token="wrong"),
        "is not a run's id": runs(served, "show", "123"),
        "is not known here": runs(served, "acknowledge", "f" * 32),
        "Connection refused": runs(served, "list", "--url", f"http://{free_address()}"),
        "a note at most 500": runs(served, "stop", "f" * 32, "--note", "long" * 200),
        "must be an http": runs(served, "list", "--url", served.address),
    }
    for cause, done in failures.items():
        assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True), done.stderr


def test_another_programs_json_is_not_taken_for_an_answer(served):
    with Endpoint(lambda *_: (200, b'{"ok": true}')) as other:
        done = runs(served, "stop", "f" * 32, "--url", other.url)
    assert (done.returncode, "not from this version of Spinwatch" in done.stderr) == (2, True)


def test_a_long_run_is_shown_with_its_scores_and_says_which_steps_are_left_out(served):
    trace = Trace()
    for number in range(100):
        trace.call("search", "refunds", "No article matches.")
        trace.score("clarity", score=0.5 + number % 2 / 10, mark=0.9)
    served.play(trace)
    shown = runs(served, "show", f"{served.url}/runs/{id_of(trace)}/#steps").stdout
    assert "(72 steps left out)" in shown
    assert "clarity  ▁█▁█" in shown


def test_the_list_turns_pages_by_the_flags_that_it_prints(served):
    traces = [loop(times) for times in (8, 9, 10, 11)]
    served.play(*traces[:2])
    served.play(*traces[2:], leave_open=True)
    first = runs(served, "list", "--limit", 1, "--sort", "tokens").stdout
    flags = " ".join(re.findall("For more, add (.*)", first)).split()
    second = runs(served, "list", "--limit", 1, "--sort", "tokens", *flags).stdout
    assert [id_of(trace) in first for trace in traces] == [False, True, False, True]
    assert [id_of(trace) in second for trace in traces] == [True, False, True, False]
