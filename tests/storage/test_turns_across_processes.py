"""Turns of one conversation that fail alike are found, whichever detectors of a store get them."""

import time
from contextlib import ExitStack

import pytest

from tests.support.history import Station
from tests.support.programs import python, until
from tests.support.traces import Trace

REFUSED = "Error: the billing service refused the request (403)."


def turn(number, *, conversation="chat-1", user="Refund my order.", result=REFUSED, seconds=10, error="Forbidden"):
    trace = Trace(start=turn.began + seconds * number, attributes={"gen_ai.conversation.id": conversation})
    trace.call("refund", {"order": "A-17"}, result, user=user, error=error)
    return trace


turn.began = time.time() - 20_000


def flagged_turns(place, turns, detectors):
    """Each turn goes to the next detector, which has the store's answer before the turn has settled."""
    with ExitStack() as stack:
        stations = [stack.enter_context(Station(place)) for _ in range(detectors)]
        for number, trace in enumerate(turns):
            station = stations[number % detectors]
            station.feed(*trace.spans)
            sync = station.detector._store_sync
            until(lambda sync=sync: not sync._wanted_turns and sync._busy_since == float("inf"))
            station.wait()
        flagged = {event.trace_id for each in stations for event in each.memory.events if "detected" in event.name}
    return [number for number, trace in enumerate(turns) if f"{trace.trace_id:032x}" in flagged]


@pytest.mark.parametrize(("detectors", "kind"), [(2, {}), (3, {"seconds": 200})])
def test_they_are_found_as_soon_as_on_one_detector(place, detectors, kind):
    alone = flagged_turns(place, [turn(number, conversation="alone", **kind) for number in range(7)], 1)
    spread = flagged_turns(place, [turn(number, **kind) for number in range(7)], detectors)
    assert spread == alone != []


@pytest.mark.parametrize(
    "differs",
    [
        lambda number: {"conversation": f"chat-{number}"},
        lambda number: {"user": ["Refund it.", "Cancel it.", "Send it again.", "Ask my bank."][number % 4]},
        lambda number: {"result": "Refunded.", "error": None} if number % 3 == 2 else {},
        lambda _: {"seconds": 1_000},
        lambda _: {"seconds": 60, "error": None},
    ],
    ids=["other conversations", "other requests", "a success between", "long pauses", "a schedule"],
)
def test_turns_that_are_no_series_are_left_alone(place, differs):
    assert flagged_turns(place, [turn(number, **differs(number)) for number in range(6)], 2) == []


_PRINT_A_FAILURE = """
import json, sys
from pathlib import Path
from tests.support.history import Station
from tests.support.traces import Trace

picture = {"type": "image", "source": {"type": "base64", "data": "aGVsbG8g" * 20}}
asked = [{"role": "user", "content": [{"type": "text", "text": "Refund this."}, picture]}]
trace = Trace(attributes={"gen_ai.conversation.id": "chat-1"})
trace.model(calls="refund", **{"gen_ai.input.messages": json.dumps(asked)})
trace.tool("refund", {"order": "A-17"}, "Error: refused.", error="Forbidden")
with Station(Path(sys.argv[1])) as station:
    station.play(trace)
    with station.journal.read() as tx:
        print(tx.runs.latest_turn("chat-1").run.failure)
"""


def test_every_process_stores_the_same_digest_of_a_failed_turn(tmp_path):
    digests = {python(_PRINT_A_FAILURE, tmp_path / seed, PYTHONHASHSEED=seed).stdout.strip() for seed in "12"}
    assert len(digests) == 1
    assert digests != {"0"}
