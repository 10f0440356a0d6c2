import subprocess
import sys
from dataclasses import replace

from spinwatch.reflections.workflow import Workflow
from tests.support.history import Station
from tests.support.judging import judge
from tests.support.programs import environment, python
from tests.support.traces import failed_run, healthy

ENTRY = judge(failed_run()).events[0]
WRITER = """
import itertools, sys
from spinwatch import Event
from tests.support.stores import Place
for number in itertools.count():
    name = f"{sys.argv[2]}-{number}"
    event = Event("spinwatch.handoff", name, 0, name, "", "", "", {"pad": "x" * 9000})
    Place(sys.argv[1]).add_events(event, owed=True)
    print(name, flush=True)
"""


def test_no_committed_entry_is_lost_when_several_writers_are_killed(place):
    committed = set()
    for crash in range(3):
        commands = ([sys.executable, "-c", WRITER, place.flags[1], f"{crash}-{number}"] for number in range(3))
        for writer in [
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) for command in commands
        ]:
            committed |= {writer.stdout.readline().strip() for _ in range(5 + crash)}
            writer.kill()
            committed |= {
                line.strip() for line in writer.communicate()[0].splitlines(keepends=True) if line[-1] == "\n"
            }
    stored = Workflow(place.open()).read().events
    assert len(committed) >= 54
    assert committed <= stored.keys()
    assert len(place.rows()["outbox"]) == len(stored)


def test_a_withdrawal_never_overtakes_its_entry(place):
    for event in (ENTRY, ENTRY, replace(ENTRY, id="withdrawal")):
        place.add_events(event, owed=True)
    position, _, body = place.claim(60)
    assert (body["id"], place.claim(60)) == (ENTRY.id, None)
    with place.open().write() as tx:
        tx.outbox.delivered(position)
    assert place.claim(60).body["id"] == "withdrawal"


def test_old_events_go_unless_a_record_or_the_webhook_needs_them(place):
    workflow = Workflow(place.open())
    for name in ("recorded", "owed", "old", "newer", "newest"):
        place.add_events(replace(ENTRY, id=name, trace_id=name), owed=name == "owed")
    workflow.start("recorded")
    with Station(place, limits={"max_journal_events": 2}) as station:
        station.play(healthy())
    assert list(workflow.read().entries) == ["recorded", "owed", "newer", "newest"]


def test_a_child_that_is_forked_during_a_write_can_use_the_store(place):
    source = """
import os, sys, threading, time
from tests.support.stores import Place
store, writing = Place(sys.argv[1]).open(), threading.Event()
with store.write():
    pass
def write():
    with store.write() as tx:
        writing.set()
        time.sleep(0.1)
        tx.notes.add("writes", 1)
threading.Thread(target=write).start()
writing.wait()
if not (pid := os.fork()):
    write()
    os._exit(0)
assert os.waitpid(pid, 0)[1] == 0
write()
with store.read() as tx:
    print(tx.notes.number("writes"))
"""
    assert python(source, place.flags[1]).stdout == "3\n"
