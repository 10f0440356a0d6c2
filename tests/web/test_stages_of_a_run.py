"""A flagged run can be found at every stage of its life. The test turns the engine's clock by hand."""

import json
import time

import pytest
from werkzeug.test import Client

from spinwatch import Settings
from spinwatch.runtime.detector import Detector
from spinwatch.web.app import LiveView
from tests.support.live_view import id_of
from tests.support.traces import loop

LISTS = ("looping", "others", "history")


class Watched:
    """One looping run, whose spans arrive as they do at a receiver."""

    def __init__(self):
        self.detector = Detector(Settings(), [], serves_view=True)
        self.detector.start()
        self.trace = loop(20)
        self._view = Client(LiveView(self.detector, lambda _: (b"", "")))
        self.add(self.trace.steps)

    def add(self, spans):
        for span in spans:
            self.detector.engine.add(self.detector.pipeline.reader.step(span))

    def call(self, tool, arguments, result):
        self.trace.call(tool, arguments, result)
        self.add(self.trace.steps[-2:])

    def get(self, target):
        self.detector.snapshot()
        assert self.detector.flush(time.monotonic() + 60)
        return self._view.get(target).text

    def listed(self, search=""):
        listing = json.loads(self.get(f"/api/runs?q={search}"))
        return [(name, row["state_text"]) for name in LISTS for row in listing[name]]


@pytest.fixture
def watched():
    running = Watched()
    yield running
    running.detector.close()


def test_a_run_whose_process_died_is_listed_until_it_is_given_up_and_then_in_the_history(watched, monkeypatch):
    assert watched.listed() == [("looping", "looping")]
    watched.detector.advance(1_000)
    later = time.time() + 1_000
    monkeypatch.setattr(time, "time", lambda: later)
    for search in ("", "SEARCH", id_of(watched.trace)):
        assert watched.listed(search) == [("history", "looping")]
    assert watched.listed("another tool") == []
    assert f"row-{id_of(watched.trace)}" in watched.get("/")
    watched.detector.advance(5_000)
    assert watched.listed() == [("history", "cut off")]


def test_a_silent_run_that_goes_on_is_looping_again(watched):
    watched.detector.advance(1_000)
    watched.call("search", {"query": "refund policy"}, "No article matches. Try other words.")
    watched.detector.advance(1_001)  # as every way in does after a batch
    assert watched.listed() == [("looping", "looping")]


def test_a_run_that_recovered_says_so_and_is_shown_as_it_stands_now(watched):
    for page in range(6):
        watched.call("list_orders", {"page": page}, f"orders {page * 10} to {page * 10 + 9}")
    assert watched.listed() == [("history", "recovered")]
    assert json.loads(watched.get("/api/runs"))["history"][0]["steps"] == 52
    assert "has made progress since" in watched.get(f"/runs/{id_of(watched.trace)}")


def test_a_run_that_has_just_finished_is_listed_while_the_gate_waits_for_its_verdict(watched):
    watched.add(watched.trace.spans[-1:])
    assert watched.listed() == [("history", "finished")]
    watched.detector.advance(100)
    assert watched.listed() == [("history", "finished")]
