import pytest

from tests.dialects.captures import CAPTURES
from tests.support.judging import capture_files, judge_batch, read


@pytest.mark.parametrize("name", CAPTURES)
def test_each_capture_gets_the_right_verdict_and_counts(name):
    expected = CAPTURES[name]
    scan = judge_batch(read(*capture_files(name)))
    if expected["expect"] == "quiet":
        assert not scan.findings
    elif expected["content_captured"]:
        assert ("repetition", "warning") in scan.verdicts
    else:
        assert any("no_content" in run["blind_spots"] for run in scan.runs)
    if "task_type" in expected:
        assert {run["task_type"] for run in scan.runs} == {expected["task_type"]}
    assert expected["llm_calls"] in (None, sum(run["model_calls"] for run in scan.runs))
    if expected["input_tokens"]:
        tolerance = 0.2 if expected["dropped_attributes"] else 0
        assert sum(run["input_tokens"] for run in scan.runs) == pytest.approx(expected["input_tokens"], rel=tolerance)


@pytest.mark.parametrize("name", [name for name, each in CAPTURES.items() if each["content_captured"]])
def test_a_capture_with_content_is_not_called_blind(name):
    runs = judge_batch(read(*capture_files(name))).runs
    assert {reason for run in runs for reason in run["blind_spots"]} <= {"dropped_attributes"}


@pytest.mark.parametrize("name", [name for name, each in CAPTURES.items() if each["dropped_attributes"]])
def test_counts_that_the_attribute_limit_ate_are_exact_or_marked_as_estimated(name):
    runs = judge_batch(read(*capture_files(name))).runs
    exact = sum(run["input_tokens"] for run in runs) == CAPTURES[name]["input_tokens"]
    assert exact or any(run["tokens_estimated"] for run in runs)
