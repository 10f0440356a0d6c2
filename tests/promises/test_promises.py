import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from opentelemetry.sdk.trace import TracerProvider

import spinwatch
from spinwatch import Settings, assess_reflection
from spinwatch.model.verdicts import LateVerdict
from spinwatch.reflections.groups import groups_of
from spinwatch.reflections.workflow import Workflow
from spinwatch.storage.late_verdicts import give_verdicts
from tests.promises.surface import RECORD, surface
from tests.support.judging import DATA, ROOT
from tests.support.programs import Endpoint, until
from tests.support.stores import Place

PROMISED = set(RECORD.read_text().splitlines())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(DATA / "formats" / "v1", tmp_path / "state")


def test_everything_that_was_promised_is_still_there_and_additions_are_recorded():
    now = surface()
    assert PROMISED - now == set(), "this breaks users' programs"
    assert now - PROMISED == set(), "to promise these, run python -m tests.promises.surface"


def test_every_metric_is_documented():
    page = (ROOT / "docs" / "alerts.md").read_text("utf-8")
    names = set(re.findall(r"^metric spinwatch_(\w+?)(?:_bucket|_sum|_count)?\{", RECORD.read_text(), re.M))
    assert len(names) > 20
    assert [name for name in names if f"`{name}`" not in page] == []


def test_version_1_baselines_open(stored):
    with Place(stored).open().read() as tx:
        assert {key: sum(buckets.values()) for key, buckets in tx.baselines.all().items()} == {("shop", "agent"): 21}


def test_a_version_1_redis_value_opens(stored):
    from spinwatch.storage.redis_store import HASH, _decoded

    sample = json.loads((stored / "redis.json").read_text())
    assert (HASH, _decoded((sample["field"], sample["value"]))) == (sample["hash"], (("shop", "agent"), {349: 20.0}))


def test_a_version_1_journal_opens_whole(stored):
    journal = Place(stored).open()
    book = Workflow(journal, datetime(2027, 1, 1, tzinfo=UTC).timestamp).read()
    kinds = [each["event"].rpartition(".")[2] for each in book.events.values()]
    assert kinds == ["entry", "entry", "withdrawn", "handoff"]
    assert [step["action"] for step in book.records["R1"].history] == ["start", "revise", "check", "accept"]
    assert [each.lesson["reviewer"] for each in book.lessons()] == ["Ann"]
    assert Place(stored).claim(0).body == next(iter(book.events.values()))


def test_a_detector_migrates_a_version_1_journal_and_delivers_what_it_owed(stored):
    before = Workflow(Place(stored).open()).read()
    with Endpoint() as hook:
        settings = Settings.load(state_dir=stored, webhook={"url": hook.url})
        processor = spinwatch.install(TracerProvider(shutdown_on_exit=False), settings=settings, exporters=[])
        until(lambda: len(hook.accepted) == len(before.events))
        processor.shutdown()
    assert sorted(hook.accepted, key=str) == sorted(before.events.values(), key=str)
    with closing(sqlite3.connect(stored / "journal.sqlite3")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)
    after = Workflow(Place(stored).open(), datetime(2027, 1, 1, tzinfo=UTC).timestamp)
    assert after.read().records["R1"].history == before.records["R1"].history
    assert [each.lesson["fingerprint"] for each in after.lessons()] == [groups_of(after.read())[0].fingerprint]


def test_a_version_2_journal_opens_whole_and_takes_a_late_verdict(tmp_path):
    place = Place(shutil.copytree(DATA / "formats" / "v2", tmp_path / "state"))
    journal = place.open()
    (run,) = place.page(search=("search",), only="flagged", sort="wasted").runs
    assert place.page(conversation="chat-7").runs == (place.run(run.trace_id),) == (run,)
    assert (run.has_entry, len(run.timeline.steps()), run.episodes[0].last.signal) == (True, 16, "repetition")
    with journal.read() as tx:
        assert [action.kind for action in tx.actions.since()] == ["confirm"]
    correction = replace(run.decision.basis, label="pass", evaluator_id="ann@example.com", time=run.end + 1e6)
    assert give_verdicts(journal, Settings(), [LateVerdict(correction)])[0].reason == "passed"


def test_a_version_1_record_and_settings_file_open(stored):
    assert assess_reflection(json.loads((stored / "record.json").read_text())).status == "eligible_for_review"
    assert Settings.load(stored / "spinwatch.toml").for_task("research").cost.multiple == 25
