import sqlite3
import subprocess
import sys
from dataclasses import replace

import pytest

from spinwatch.errors import UserError
from spinwatch.reflections.workflow import Workflow
from spinwatch.storage.journal import Journal
from tests.support.judging import judge
from tests.support.programs import python
from tests.support.traces import failed_run

ENTRY = judge(failed_run()).events[0]
WRITER = """
import itertools, sys
from spinwatch import Event
from spinwatch.storage.journal import Journal
for number in itertools.count():
    name = f"{sys.argv[2]}-{number}"
    event = Event("spinwatch.reflection.entry", name, 0, name, "", "", "", {"pad": "x" * 9000})
    Journal(sys.argv[1]).add(event, owed=True)
    print(name, flush=True)
"""


def test_no_committed_entry_is_lost_when_several_writers_are_killed(tmp_path):
    committed = set()
    for crash in range(3):
        commands = ([sys.executable, "-c", WRITER, tmp_path, f"{crash}-{number}"] for number in range(3))
        for writer in [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]:
            committed |= {writer.stdout.readline().strip() for _ in range(5 + crash)}
            writer.kill()
            committed |= {
                line.strip() for line in writer.communicate()[0].splitlines(keepends=True) if line[-1] == "\n"
            }
    stored = Workflow(Journal(tmp_path)).read().entries
    assert len(committed) >= 54
    assert committed <= stored.keys()
    assert sqlite3.connect(tmp_path / "journal.sqlite3").execute("SELECT count(*) FROM outbox").fetchone() == (
        len(stored),
    )


def test_a_withdrawal_never_overtakes_its_entry(tmp_path):
    journal = Journal(tmp_path)
    for event in (ENTRY, ENTRY, replace(ENTRY, id="withdrawal")):
        journal.add(event, owed=True)
    position, _, body = journal.claim(60)
    assert (body["id"], journal.claim(60)) == (ENTRY.id, None)
    journal.delivered(position)
    assert journal.claim(60)[2]["id"] == "withdrawal"


def test_old_events_go_unless_a_record_or_the_webhook_needs_them(tmp_path):
    journal = Journal(tmp_path, max_events=2)
    for name in ("recorded", "owed", "old", "newer", "newest"):
        journal.add(replace(ENTRY, id=name, trace_id=name), owed=name == "owed")
        if name == "recorded":
            Workflow(journal).start(name)
    assert list(Workflow(journal).read().entries) == ["recorded", "owed", "newer", "newest"]


def test_a_journal_from_a_later_release_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "journal.sqlite3").execute("PRAGMA user_version = 3")
    with pytest.raises(UserError, match="format version 3"):
        Journal(tmp_path).add(ENTRY)


def test_a_child_that_is_forked_during_a_write_can_use_the_journal(tmp_path):
    source = """
import os, sys, threading, time
from spinwatch.storage.journal import Journal
journal, writing = Journal(sys.argv[1], busy_seconds=2), threading.Event()
def write():
    with journal.transaction(write=True):
        writing.set()
        time.sleep(0.1)
threading.Thread(target=write).start()
writing.wait()
if pid := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
with journal.transaction(write=True):
    os._exit(0)
"""
    python(source, tmp_path)
