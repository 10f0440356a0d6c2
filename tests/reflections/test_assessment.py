import json

import pytest

from spinwatch import assess_reflection
from spinwatch.reflections.assessment import REFLECTION_FIELDS, TRACE_FIELDS
from tests.support.programs import spinwatch

# In the table's order, each with the change that makes its row apply.
ROWS = [
    ("needs_evidence", {"evidence": " "}),
    ("not_applicable", {"outcome": "succeeded"}),
    ("needs_refresh", {"observation_status": "stale"}),
    ("needs_evidence", {"hypothesis": ""}),
    ("blocked", {"change_scope": "everywhere"}),
    ("rejected", {"status": "failed"}),
    ("candidate_for_validation", {"status": "not_run"}),
    ("eligible_for_review", {}),
]


def record(**changes):
    values = {"scope": "shop", "change_scope": "shop", "outcome": "failed", "observation_status": "current"}
    values |= {"status": "passed", **changes}
    sections = {"trace": TRACE_FIELDS, "reflection": REFLECTION_FIELDS, "verification": ["status"]}
    return {name: {field: values.get(field, "text") for field in fields} for name, fields in sections.items()}


@pytest.mark.parametrize("row", range(len(ROWS)))
def test_the_first_row_that_applies_decides(row):
    status, own = ROWS[row]
    later = {key: value for _, change in reversed(ROWS[row:]) for key, value in change.items()}
    assert assess_reflection(record(**own)).status == assess_reflection(record(**later)).status == status


@pytest.mark.parametrize("blank", [None, "", " \n"])
@pytest.mark.parametrize("field", [*TRACE_FIELDS, *REFLECTION_FIELDS])
def test_a_blank_field_is_named(field, blank):
    found = assess_reflection(record(**{field: blank}))
    assert found.status == "needs_evidence"
    assert found.reason.endswith(f".{field}")


@pytest.mark.parametrize(
    ("given", "status"),
    [
        ({}, "needs_evidence"),
        (record(outcome="unknown"), "needs_evidence"),
        (record(evidence=[" "]), "needs_evidence"),
        (record(evidence=["test_refund failed"]), "eligible_for_review"),
        ({**record(), "verification": None}, "candidate_for_validation"),
    ],
)
def test_what_is_absent_never_counts_in_a_records_favour(given, status):
    assert assess_reflection(given).status == status


@pytest.mark.parametrize("given", [[], {"trace": "x"}, record(status="maybe"), record(symptom=3)])
def test_a_malformed_record_gets_one_line_and_exit_2(given):
    done = spinwatch("reflections", "assess", "-", stdin=json.dumps(given).encode())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_the_command_gives_status_reason_and_next_action(tmp_path):
    (tmp_path / "record.json").write_text(json.dumps(record()), "utf-16")
    found = json.loads(spinwatch("reflections", "assess", tmp_path / "record.json", "--json").stdout)
    assert (list(found), found["status"]) == (["status", "reason", "next_action"], "eligible_for_review")
