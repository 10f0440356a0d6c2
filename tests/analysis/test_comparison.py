import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch.analysis.comparison import TaskResult, compare, read_results
from spinwatch.analysis.intervals import paired_difference
from spinwatch.errors import UserError
from tests.support.programs import spinwatch

EXPECTED = {"café": TaskResult(True, 1, 12_500), "b": TaskResult(False, 2, None)}


def results_file(path, solved, attempts=1, extra=""):
    rows = (f"task-{number},{number in solved},{attempts},1000\n" for number in range(87))
    path.write_text(f"task_id,success,attempts,tokens\n{''.join(rows)}{extra}")
    return path


def test_the_published_result_for_recuris_on_terminal_bench(tmp_path):
    files = results_file(tmp_path / "a", range(51)), results_file(tmp_path / "b", range(5, 58))
    found, text = json.loads(spinwatch("compare", *files, "--json").stdout), spinwatch("compare", *files).stdout
    assert (found["before"]["solved_alone"], found["after"]["solved_alone"], round(found["p_value"], 3)) == (
        5,
        7,
        0.774,
    )
    assert "+2.3 points" in text
    assert "p = 0.774" in text
    assert "WARNING" not in text


def test_more_attempts_come_first_and_unpaired_tasks_are_named(tmp_path):
    files = results_file(tmp_path / "a", range(51)), results_file(tmp_path / "b", range(70), 3, "new-task,1,1,5\n")
    text = spinwatch("compare", *files).stdout
    assert text.startswith("WARNING: the after side had more attempts")
    assert "new-task" in text


@pytest.mark.parametrize(
    ("table", "interval"), [((36, 2, 12, 0), (0.0569, 0.3404)), ((20, 2, 12, 16), (0.0562, 0.3292))]
)
def test_the_interval_matches_newcombes_examples(table, interval):
    assert paired_difference(*table) == pytest.approx(interval, abs=1e-4)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40))
def test_swapping_the_sides_mirrors_the_result(pairs):
    before, after = ({str(n): TaskResult(pair[side], 1, None) for n, pair in enumerate(pairs)} for side in (0, 1))
    forth, back = compare(before, after), compare(after, before)
    assert -1 - 1e-9 <= forth.interval[0] <= forth.difference <= forth.interval[1] <= 1 + 1e-9
    assert (forth.p_value, forth.interval[0]) == pytest.approx((back.p_value, -back.interval[1]))


@pytest.mark.parametrize(
    "data",
    [
        'task_id,success,attempts,tokens\r\ncafé,TRUE,1,"12,500"\r\nb,FALSE,2,\r\n,,,\r\n'.encode("utf-8-sig"),
        "sep=;\nTask ID;Success;Attempts;Tokens;;\ncafé;WAHR;1,0;12.500;;\nb;FALSCH;2\n".encode("cp1252"),
        "Results, May\r\rtokens\ttask_id\tattempts\tsuccess\r12500.0\t café \t1\t1\r\tb\t2\t0\r".encode("utf-16"),
        '{"task_id": "café", "success": true, "attempts": 1, "tokens": 12500}\n\n'
        '{"task_id": "b", "success": "no", "attempts": 2, "tokens": null}'.encode(),
    ],
    ids=["Excel", "German Excel", "Unicode text", "JSON Lines"],
)
def test_results_are_read_as_spreadsheets_save_them(tmp_path, data):
    (tmp_path / "results").write_bytes(data)
    assert read_results(tmp_path / "results") == EXPECTED


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("", "has no rows"),
        ("a,maybe,1", "line 2: success is 'maybe'"),
        ("a,,1", "line 2: success is blank"),
        ("a,1,-1", "line 2: attempts"),
        ("a,1,1\na,0,1", "line 3: task 'a' appears twice"),
        ("a,1,1,9", "line 2: has 4 cells"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, said):
    (tmp_path / "results").write_text(f"task_id,success,attempts\n{rows}")
    with pytest.raises(UserError, match=said):
        read_results(tmp_path / "results")
