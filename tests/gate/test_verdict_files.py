"""The files of Phoenix and Langfuse in tests/data/verdicts have the shapes that their own clients write."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch.errors import UserError
from spinwatch.formats.verdict_files import Defaults, read_verdicts
from tests.support.judging import DATA

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
NOW = 2e9


def read(path, **defaults):
    problems = []
    verdicts = read_verdicts(path, Defaults(**defaults), NOW, problems.append)
    return [verdict for _, verdict in verdicts], [str(each).removeprefix(f"{path} ") for each in problems]


@pytest.fixture
def reading(tmp_path):
    def of_text(text, encoding="utf-8", **defaults):
        (tmp_path / "verdicts").write_bytes(text.encode(encoding))
        return read(tmp_path / "verdicts", **defaults)

    return of_text


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_phoenixs_annotations_name_spans_and_kinds_of_annotator(suffix):
    verdicts, problems = read(DATA / "verdicts" / f"phoenix.{suffix}")
    said = [(each.name, each.span_id, each.label, each.evaluator_type) for each in (v.evaluation for v in verdicts)]
    assert said == [
        ("correctness", 0xF067AA0BA902B7, "incorrect", "human"),
        ("schema", said[0][1], "pass", "deterministic"),
    ]
    assert problems == []


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_langfuses_scores_are_a_persons_only_if_they_are_annotations(suffix):
    (first, second), problems = read(DATA / "verdicts" / f"langfuse.{suffix}", by="Ann")
    assert (first.evaluation.trace_id, first.evaluation.span_id, problems) == (int(TRACE, 16), 0, [])
    assert (first.evaluation.label, first.evaluation.evaluator_type) == ("fail", "human")
    assert (second.evaluation.label, second.evaluation.score, second.evaluation.span_id) == (
        "pass",
        None,
        0xF067AA0BA902B7,
    )
    assert second.evaluation.evaluator_type is None


@pytest.mark.parametrize(("name", "label"), [("is correct", "fail"), ("hallucination", None), ("is_spam", None)])
def test_false_is_a_failure_only_if_the_question_was_whether_the_work_is_good(reading, name, label):
    (verdict,), _ = reading(f'{{"traceId": "{TRACE}", "name": "{name}", "dataType": "BOOLEAN", "value": 0}}')
    assert (verdict.evaluation.label, verdict.evaluation.score) == (label, 0)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"Trace ID;Verdict;Score;By\r\n{TRACE.upper()};FAIL;0,5;Zoë\r\n;;;\r\n", "cp1252"),
        (f"Review, week 4\n\ntraceId\tpassed\tscore\tReviewer\n0x{TRACE}\tFALSE\t50%\tZoë\n", "utf-16"),
        (f'sep=,\nby,score,verdict,trace-id\n"Zoë", 0.50,no,{TRACE}', "utf-8-sig"),
        (f'{{"data": [\n{{"trace_id": "{TRACE}", "passed": false, "score": 0.5, "by": "Zoë"}}]}}', "utf-8"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_verdict_and_the_same_digest(reading, text, encoding):
    assert reading(text, encoding) == reading(f"trace_id,verdict,score,by\n{TRACE},fail,0.5,Zoë\n")


@pytest.mark.parametrize(
    "written",
    [
        "2026-12-20T15:30:00+01:00",
        "2026-12-20 14:30:00.000000",
        "12/20/2026 2:30 PM",
        "20.12.26 14:30",
        "20-Dec-2026 14:30:00",
        "46376.6041666667",
        "1797777000000",
    ],
)
def test_a_time_is_read_as_spreadsheets_and_exports_write_it(reading, written):
    (verdict,), _ = reading(f"trace_id;verdict;time\n{TRACE};fail;{written}\n")
    assert verdict.evaluation.time == datetime(2026, 12, 20, 14, 30, tzinfo=UTC).timestamp()
    assert [verdict] == reading(f"trace_id,verdict,time\n{TRACE},fail,2026-12-20 14:30\n")[0]


def test_each_row_that_cannot_be_used_is_named_and_the_others_are_kept(reading):
    rows = {
        "4.1E+31,fail,,,": "turned into a number by a spreadsheet",
        "Total,fail,,,": "not a trace id",
        ",fail,,,": "trace_id is blank",
        f"{TRACE},,,,": "has no verdict",
        f"{TRACE},,high,,": "'high' is not a number",
        f'{TRACE},,"1,250",,': "thousands or decimals",
        f"{TRACE},fail,,01/02/2026,": "the day or the month may be first",
        f"{TRACE},fail,,,robot": "write human, deterministic or llm_judge",
    }
    lines = ["trace_id,verdict,score,time,type", f"{TRACE},fail,,,,,extra", *rows, f"{TRACE},fail,,,"]
    verdicts, problems = reading("\n".join(lines))
    assert len(verdicts) == 1
    for number, (problem, cause) in enumerate(zip(problems, ["7 cells", *rows.values()], strict=True), 2):
        assert problem.startswith(f"line {number}: ")
        assert cause in problem


def test_a_broken_line_of_json_costs_only_itself(reading):
    verdicts, problems = reading(f'{{"trace_id": 1\n[1]\r{{"trace_id": "{TRACE}", "passed": true}}\n')
    assert (len(verdicts), [each.split(":")[0] for each in problems]) == (1, ["line 1", "line 2 item 1"])


def test_a_comment_above_json_lines_costs_only_itself(reading):
    verdicts, problems = reading(f'# nightly audit\n{{"trace_id": "{TRACE}", "passed": true}}\n')
    assert (len(verdicts), [each.split(":")[0] for each in problems]) == (1, ["line 1"])


def test_a_file_of_another_kind_gets_one_message(reading):
    with pytest.raises(UserError, match="has no trace_id column"):
        reading("task,success\na,1\nb,0\n")


cells = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=12) | st.just(TRACE)
columns = st.sampled_from(["trace_id", "span_id", "verdict", "value", "dataType", "time", "type", "by", "pass_mark"])


@given(st.dictionaries(columns, cells))
def test_any_row_gives_a_verdict_or_a_problem(tmp_path_factory, row):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text(json.dumps({"trace_id": TRACE, "verdict": "fail"} | row))
    verdicts, problems = read(path)
    assert len(verdicts) + len(problems) == 1
