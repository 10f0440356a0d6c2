import json

import pytest

from spinwatch import Settings
from spinwatch.analysis.calibration import Calibration, LabelledRun
from spinwatch.analysis.labels import read_labels
from spinwatch.analysis.sweep import Trial, thresholds_of
from tests.support import otlp
from tests.support.programs import json_lines, spinwatch
from tests.support.traces import loop


def runs(successes=40, failures=25):
    """In this fleet a successful run repeats itself six times, and a failed one thirty."""
    return [(loop(6), True) for _ in range(successes)] + [(loop(30), False) for _ in range(failures)]


def calibrate(folder, given, *flags, labels=True):
    for trace, succeeded in () if labels else given:
        trace.score_run(label="pass" if succeeded else "fail", by="human")
    otlp.write(folder / "traces", *(trace for trace, _ in given))
    rows = (f"{trace.trace_id:032X};{'success' if succeeded else 'failure'}\n" for trace, succeeded in given)
    (folder / "labels.csv").write_text(f"Trace ID;Outcome\n{''.join(rows)}")
    return spinwatch("calibrate", "traces", *flags, *(["--labels", "labels.csv"] if labels else []), cwd=folder)


@pytest.mark.parametrize("labels", [True, False], ids=["labels file", "verdicts in the traces"])
def test_the_written_settings_keep_the_budget_and_the_baselines_are_warm(tmp_path, labels):
    (tmp_path / "spinwatch.toml").write_text("[tools.wait]\nignore = true")
    given = runs()
    report = json.loads(calibrate(tmp_path, given, "--json", labels=labels).stdout)
    assert report["current"]["false_alarms"]["value"] == 1
    assert report["chosen"]["expected"]["false_alarms"]["value"] == 0
    assert report["chosen"]["expected"]["tokens_saved"]["low"] > 0.7
    assert Settings.load(tmp_path / "spinwatch.calibrated.toml").tools["wait"].ignore
    flags = "--config", "spinwatch.calibrated.toml", "--state-dir", "spinwatch-state"
    scanned = json_lines(spinwatch("scan", "traces", "--json", *flags, cwd=tmp_path).stdout)
    assert [not run["findings"] for run in scanned] == [succeeded for _, succeeded in given]
    assert scanned[0]["median_tokens"] == pytest.approx(600, rel=0.02)


def test_with_too_few_runs_it_says_so_and_changes_nothing(tmp_path):
    done = calibrate(tmp_path, runs(10, 10))
    assert (done.returncode, "Too few runs" in done.stdout) == (0, True)
    assert {path.name for path in tmp_path.iterdir()} == {"traces", "labels.csv"}


def test_a_settings_file_is_not_replaced_unasked(tmp_path):
    (tmp_path / "spinwatch.calibrated.toml").write_text("# mine")
    assert calibrate(tmp_path, runs(1, 1)).returncode == 2


def test_the_estimate_comes_from_tasks_that_the_choice_had_not_seen():
    """Only one task's successes trip the eager threshold, so it looks safe whenever that task is held out."""
    eager, labelled = {("repetition", 2): 10}, []
    for task in range(10):
        for succeeded in (True, False) * 10:
            alarms = eager if task == 0 or not succeeded else {}
            labelled.append(LabelledRun(Trial(0, None, None, 100, alarms, None), succeeded, str(task)))
    choice = Calibration(labelled, thresholds_of(Settings())).choose(0.03)
    assert choice.thresholds == thresholds_of(Settings())
    assert choice.expected.false_alarms.value == 0.1


def calibrate_on_loops(folder, given, *flags):
    otlp.write(folder / "traces", *(trace for trace, _ in given))
    rows = (f"{trace.trace_id:032x},{'Healthy' if healthy else 'stuck'}\n" for trace, healthy in given)
    (folder / "labels.csv").write_text(f"trace_id,label\n{''.join(rows)}")
    return spinwatch("calibrate", "traces", "--labels", "labels.csv", *flags, cwd=folder)


def test_loop_labels_give_precision_and_recall_and_choose_thresholds(tmp_path):
    loops = json.loads(calibrate_on_loops(tmp_path, runs(), "--json").stdout)["loops"]
    now = loops["current"]
    assert now["precision"]["low"] < now["precision"]["value"] == 25 / 65 < now["precision"]["high"]
    assert (now["recall"]["value"], now["too_few"]) == (1, False)
    assert loops["chosen"]["precision"]["value"] == 1
    assert Settings.load(tmp_path / "spinwatch.calibrated.toml").cost.multiple == Settings().cost.multiple


def test_too_few_loop_labels_are_reported_with_their_intervals_and_decide_nothing(tmp_path):
    printed = calibrate_on_loops(tmp_path, runs(3, 3)).stdout
    assert "50.0% (18.8% to 81.2%)" in printed
    assert "Too few loop labels to decide" in printed
    assert not (tmp_path / "spinwatch.calibrated.toml").exists()


def test_a_blank_outcome_is_unknown(tmp_path):
    (tmp_path / "labels.jsonl").write_text(
        '{"trace_id": "a1", "outcome": null}\n{"trace_id": "a2", "outcome": "success"}'
    )
    assert list(read_labels(tmp_path / "labels.jsonl").outcomes) == [0xA2]
