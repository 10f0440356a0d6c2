"""A run's page in Chromium, at phone and desktop width: the evidence, and buttons that are safe to press."""

import json
import time

import pytest

from tests.support.browser import sign_in
from tests.support.live_view import BOTH_TOKENS, SENDERS_TOKEN, TOKEN, id_of, in_process
from tests.support.traces import Trace, loop

pytestmark = pytest.mark.integration
BUTTONS = "#actions > button:visible"
ERROR = 'Traceback (most recent call last):\n  File "orders.py", line 7\nKeyError: order 17'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    view = {"token": TOKEN, "trace_url": "https://jaeger.example/trace/{trace_id}?uiFind={span_id}"}
    tables = {**BOTH_TOKENS, "view": view, "content": {"capture": True}}
    with in_process(state_dir=str(tmp_path_factory.mktemp("state")), **tables) as started:
        yield started


def open_run(page, served, trace, token=TOKEN):
    served.play(trace, leave_open=True)
    page.goto(f"{served.url}/runs/{id_of(trace)}")
    sign_in(page, token)


def actions(served, trace):
    return [(each["action"], each["by"]) for each in served.json(f"/api/runs/{id_of(trace)}")["actions"]]


def places(page):
    return {each.get_attribute("id"): each.bounding_box() for each in page.locator(BUTTONS).all()}


def tap(page, place):
    page.mouse.click(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)


def test_stop_asks_once_and_a_double_tap_does_nothing_else(screen, served):
    trace = loop(20)
    open_run(screen, served, trace)
    stop = places(screen)["stop"]
    tap(screen, stop)
    tap(screen, stop)
    tap(screen, places(screen)["false_alarm"])
    assert (screen.is_visible("#question"), actions(served, trace)) == (True, [])
    screen.click("#cancel")
    tap(screen, stop)
    answer = screen.locator("#stop-now").bounding_box()
    tap(screen, answer)
    screen.wait_for_selector("#state >> text=stop requested")
    tap(screen, stop)
    assert not screen.is_visible("#question")
    tap(screen, answer)
    assert actions(served, trace) == [("stop", "Ana")]
    assert id_of(trace) in served.paging()


def test_buttons_keep_their_places_whatever_happens_to_the_run(screen, served):
    trace = loop(20)
    open_run(screen, served, trace)
    before = places(screen)
    assert list(before) == ["stop", "acknowledge", "confirm", "false_alarm", "reopen"]
    for number, kind in enumerate(("acknowledge", "false_alarm", "reopen", "confirm"), 1):
        tap(screen, before[kind])
        screen.wait_for_selector(f"#record li:nth-child({number})")
        assert screen.is_disabled(f"#{kind}")
        assert places(screen) == before
    served.play(trace)
    screen.wait_for_selector("#stop:disabled")
    assert places(screen) == before


def test_a_mark_from_an_outdated_page_does_not_hide_another_persons(screen, served):
    trace = loop(20)
    open_run(screen, served, trace)
    screen.click("#pause")
    served.act(id_of(trace), "confirm", by="Bo")
    screen.click("#false_alarm")
    screen.wait_for_selector("#outdated")
    assert ("real loop" in screen.inner_text("#state"), actions(served, trace)) == (True, [("confirm", "Bo")])
    screen.click("#false_alarm")
    screen.wait_for_selector("#state >> text=false alarm")


def test_a_form_that_is_sent_twice_is_recorded_once(screen, served):
    trace = loop(20)
    open_run(screen, served, trace)
    send_twice = """async (kind) => {
        const body = new URLSearchParams(new FormData(document.getElementById("actions")));
        const send = () => fetch(document.getElementById(kind).formAction, { method: "POST", body });
        return (await Promise.all([send(), send()])).map((answer) => answer.url);
    }"""
    for kind in ("acknowledge", "stop-now", "reopen"):
        assert screen.evaluate(send_twice, kind) == [screen.url] * 2
    assert actions(served, trace) == [("acknowledge", "Ana"), ("stop", "Ana"), ("reopen", "Ana")]


def test_a_run_that_spends_on_after_its_stop_was_picked_up_says_so_loudly(screen, served):
    trace = loop(20, start=time.time() - 60)
    open_run(screen, served, trace)
    served.act(id_of(trace), "stop")
    check = {"trace_id": id_of(trace), "span_id": "1" * 16, "picked_up": True}
    served.request("/api/guards/check", json.dumps(check))
    screen.wait_for_selector("#state >> text=stopped")
    assert not screen.is_visible("#overrun")
    trace.now = time.time()
    for _ in range(4):
        trace.call("search", {"query": "refund policy"}, "No article matches. Try other words.")
    served.play(trace, leave_open=True)
    assert "8 steps and at least 300 tokens" in screen.inner_text("#overrun")
    assert "stopped" not in screen.inner_text("#state")
    screen.goto(f"{served.url}/?q={id_of(trace)}")
    assert "STILL SPENDING" in screen.inner_text(f"#row-{id_of(trace)}")


def test_what_is_repeated_stands_above_the_buttons_and_leads_to_its_step_and_its_span(screen, served):
    trace = Trace()
    for _ in range(7):
        trace.call("lookup", {"order": 17}, ERROR)
    open_run(screen, served, trace)
    assert ERROR in screen.inner_text("#evidence")
    assert "failed in the same way 7 times" in screen.inner_text(".sentence")
    assert screen.inner_text(".tools tbody tr").split() == ["lookup", "7", "6", "7"]
    evidence = screen.locator("#evidence").bounding_box()
    assert evidence["y"] + evidence["height"] < screen.locator("#actions").bounding_box()["y"]
    span_id = served.json(f"/api/runs/{id_of(trace)}")["findings"][0]["span_id"]
    assert screen.get_attribute("#whole-text", "href").endswith(f"{id_of(trace)}?uiFind={span_id}")
    screen.click("#evidence >> text=See step 14")
    assert "lookup repeat" in screen.inner_text("tr:target")


def test_the_senders_token_signs_in_to_read_and_the_page_says_what_shows_more(screen, served):
    open_run(screen, served, loop(), SENDERS_TOKEN)
    assert "sign in with view.token" in screen.inner_text("#evidence")
    assert screen.locator(BUTTONS).count() == 0
    screen.click("#sign-in a")
    sign_in(screen, TOKEN)
    assert "refund policy" in screen.inner_text("#evidence")


def test_with_no_content_one_line_names_the_setting_that_would_show_it():
    trace = loop()
    with in_process() as plain:
        plain.play(trace, leave_open=True)
        assert "SPINWATCH_CONTENT_CAPTURE=true" in plain.page(f"/runs/{id_of(trace)}")
