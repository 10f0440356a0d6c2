import json
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from spinwatch.reflections.assessment import REFLECTION_FIELDS, RecordError
from spinwatch.reflections.workflow import Workflow
from tests.support.judging import judge
from tests.support.programs import json_lines, spinwatch
from tests.support.traces import failed_run

EXPIRES = date(2030, 6, 30)


class Desk:
    def __init__(self, place):
        self.now, self.place = datetime(2030, 1, 1, tzinfo=UTC), place
        self.review = Workflow(place.open(), lambda: self.now.timestamp())
        self.entry = replace(judge(failed_run()).events[0], time=self.now.timestamp())
        self.place.add_events(self.entry)

    def withdraw(self):
        self.place.add_events(
            replace(self.entry, name="spinwatch.reflection.withdrawn", id="w", data={"entry_id": self.entry.id})
        )

    def do(self, step, name="R1"):
        review = self.review
        if step == "start":
            return review.start(self.entry.id[:8])
        if step in ("complete", "widen", "rewrite"):
            scope = "everywhere" if step == "widen" else "shop/agent"
            return review.revise(
                {"id": name, "reflection": dict.fromkeys(REFLECTION_FIELDS, step) | {"change_scope": scope}}
            )
        if step in ("pass", "fail"):
            return review.check(name, passed=step == "pass")
        if step == "accept":
            return review.accept(name, "Ann", EXPIRES, "revert the prompt", seen=())
        return self.withdraw() if step == "withdraw" else getattr(review, step)(name, "Ann", "not useful")

    def all(self, steps, name="R1"):
        return [self.do(step, name) for step in steps.split()][-1]

    @property
    def lessons(self):
        return [each.id for each in self.review.read().lessons()]


@pytest.fixture
def desk(place):
    return Desk(place)


ELIGIBLE = "start complete pass"
CLOSED = [f"{ELIGIBLE} accept", f"{ELIGIBLE} decline", f"{ELIGIBLE} accept revoke"]


@pytest.mark.parametrize(
    ("before", "refused"),
    [
        ("withdraw", "start"),
        ("start", "pass"),
        ("start", "accept"),
        ("start widen", "pass"),
        ("start widen", "accept"),
        ("start complete", "accept"),
        ("start complete fail", "pass"),
        ("start complete fail", "accept"),
        (f"{ELIGIBLE} rewrite", "accept"),
        (f"{ELIGIBLE} withdraw", "accept"),
        (ELIGIBLE, "revoke"),
        *((closed, step) for closed in CLOSED for step in ("rewrite", "pass", "accept", "decline")),
        *((closed, "revoke") for closed in CLOSED[1:]),
    ],
)
def test_a_refused_step_leaves_the_history_as_it_was(desk, before, refused):
    desk.all(before)
    history = [each.history for each in desk.review.read().records.values()]
    with pytest.raises(RecordError):
        desk.do(refused)
    assert [each.history for each in desk.review.read().records.values()] == history


@pytest.mark.parametrize(
    ("reviewer", "expires", "rollback", "said"),
    [
        (" ", EXPIRES, "revert", "reviewer"),
        ("Ann", EXPIRES, "", "rollback"),
        ("Ann", date(2030, 1, 1), "revert", "future"),
    ],
)
def test_acceptance_needs_a_reviewer_an_expiry_and_a_way_back(desk, reviewer, expires, rollback, said):
    desk.all(ELIGIBLE)
    with pytest.raises(RecordError, match=said):
        desk.review.accept("R1", reviewer, expires, rollback, ())


def test_an_edited_file_cannot_change_the_observation_or_claim_a_check(desk):
    content = desk.all("start complete").content
    with pytest.raises(RecordError, match=r"trace\.scope"):
        desk.review.revise({**content, "trace": {"scope": "everywhere"}})
    assert (
        desk.review.revise({**content, "verification": {"status": "passed"}}).assessment.status
        == "candidate_for_validation"
    )


def test_the_reviewer_must_have_seen_the_lessons_in_force(desk):
    desk.all(f"{ELIGIBLE} accept")
    with pytest.raises(RecordError, match="in force first: R1"):
        desk.all(f"{ELIGIBLE} accept", "R2")
    desk.review.accept("R2", "Ann", EXPIRES, "revert", seen=["R1"])
    assert desk.lessons == ["R1", "R2"]


@pytest.mark.parametrize("end", ["revoke", "withdraw", "expire"])
def test_a_lesson_is_in_force_until_it_is_revoked_withdrawn_or_expires(desk, end):
    desk.all(f"{ELIGIBLE} accept")
    desk.now = datetime(2030, 6, 30, 23, tzinfo=UTC)
    assert desk.lessons == ["R1"]
    if end == "expire":
        desk.now = datetime(2030, 7, 1, tzinfo=UTC)
    else:
        desk.do(end)
    assert desk.lessons == []


@pytest.mark.parametrize("statement", ["DELETE FROM record_steps", "UPDATE record_steps SET body = '{}'"])
def test_history_is_append_only(desk, statement):
    desk.do("start")
    with pytest.raises(Exception, match="append-only"), desk.place.open().write() as tx:
        tx.db.exec_driver_sql(statement)


def test_the_commands_carry_an_entry_to_an_exported_lesson(desk):
    def command(*arguments, **options):
        return spinwatch("reflections", *arguments, *desk.place.flags, **options)

    desk.all(f"{ELIGIBLE} accept")
    record = json.loads(command("start", command("list").stdout.split()[0]).stdout)
    record["reflection"] = {
        key: value or "Stop after two empty searches" for key, value in record["reflection"].items()
    }
    assert "candidate_for_validation" in command("save", "-", stdin=json.dumps(record).encode()).stdout
    assert "eligible_for_review" in command("check", "R2", "passed").stdout
    accept = "accept", "R2", "--reviewer", "Bo", "--expires", "2999-01-01", "--rollback", "git revert"
    unseen = command(*accept, stdin=b"")
    assert (unseen.returncode, "R1, until 2030-06-30: complete" in unseen.stderr) == (2, True)
    assert command(*accept, "--seen", "R1").returncode == 0
    assert "revert the prompt" in command("revoke", "R1", "--reviewer", "Bo", "--reason", "replaced").stdout
    assert [(each["id"], each["reviewer"]) for each in json_lines(command("export").stdout)] == [("R2", "Bo")]
    assert len(json.loads(command("show", "R2").stdout)["history"]) == 4
