import json
import re
import shutil
from datetime import UTC, datetime

import pytest

from spinwatch import Settings, assess_reflection
from spinwatch.reflections.workflow import Workflow
from spinwatch.storage.journal import Journal
from spinwatch.storage.stores import FileStore
from tests.promises.surface import RECORD, surface
from tests.support.judging import DATA, ROOT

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
    assert {key: sum(buckets.values()) for key, buckets in FileStore(stored, 10).read().items()} == {
        ("shop", "agent"): 21
    }


def test_a_version_1_redis_value_opens(stored):
    from spinwatch.storage.redis_store import HASH, _decoded

    sample = json.loads((stored / "redis.json").read_text())
    assert (HASH, _decoded((sample["field"], sample["value"]))) == (sample["hash"], (("shop", "agent"), {349: 20.0}))


def test_a_version_1_journal_opens_whole(stored):
    journal = Journal(stored)
    book = Workflow(journal, datetime(2027, 1, 1, tzinfo=UTC).timestamp).read()
    kinds = [each["event"].rpartition(".")[2] for each in book.events.values()]
    assert kinds == ["entry", "entry", "withdrawn", "handoff"]
    assert [step["action"] for step in book.records["R1"].history] == ["start", "revise", "check", "accept"]
    assert [each.lesson["reviewer"] for each in book.lessons()] == ["Ann"]
    assert journal.claim(0)[2] == next(iter(book.events.values()))


def test_a_version_1_record_and_settings_file_open(stored):
    assert assess_reflection(json.loads((stored / "record.json").read_text())).status == "eligible_for_review"
    assert Settings.load(stored / "spinwatch.toml").for_task("research").cost.multiple == 25
