"""The pages in Chromium."""

import re
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from tests.support.browser import PHONE, sign_in, tab
from tests.support.live_view import BOTH_TOKENS, TOKEN, behind_otlp, id_of, in_process
from tests.support.traces import Trace, loop

pytestmark = pytest.mark.integration
# Its quotes follow letters, since a tool's name is cut where a quotation begins.
MARKUP = "a\"b'></svg><h6 onclick=x>&amp;<script>document.title=1</script>{{7*7}}"
CONTROLS = "\x1b[31m\x07\u202e\u2066\x00"


def hostile(*, scored=True):
    """A run with markup and control characters in every field."""
    text = MARKUP + CONTROLS
    trace = Trace(text)
    for _ in range(12):
        trace.model(calls=text, model=text)
        trace.tool(text, text, text)
        if scored:
            trace.score(text, score=0.5, mark=0.9, why=text, who=text, model=text, by="llm_judge")
    names = {"spinwatch.task.type": text, "gen_ai.conversation.id": text}
    resource = {"service.name": text, "service.instance.id": text}
    trace.steps = [replace(step, attributes=step.attributes | names, resource=resource) for step in trace.steps]
    return trace


def recovered():
    trace = hostile(scored=False)
    for page in range(6):
        trace.call("list_orders", {"page": page}, f"orders {page * 10} to {page * 10 + 9}")
    return trace


def assert_only_text(page):
    assert page.locator("h6, [onclick]").count() == 0
    assert page.locator("script").count() == 1
    assert page.title().endswith("Spinwatch")
    assert not re.search("[\x00-\x08\x1b\u202e\u2066]", page.content())
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_markup_and_control_characters_in_every_field_stay_text_on_every_page(browser, tmp_path):
    runs = [hostile(), hostile()]
    tables = {"state_dir": tmp_path, **BOTH_TOKENS, "content": {"capture": True}}
    with behind_otlp(tmp_path, **tables) as served, tab(browser, **PHONE) as page:
        served.play(runs[0], leave_open=True)
        served.play(runs[1])
        served.play(recovered(), leave_open=True)
        page.goto(f"{served.url}/sign-in?next={quote(MARKUP + CONTROLS)}")
        page.fill("#name", MARKUP)
        page.fill("#token", "wrong")
        page.keyboard.press("Enter")
        page.wait_for_selector("text=That is not the token")
        assert page.input_value("#name") == MARKUP
        assert_only_text(page)
        sign_in(page, TOKEN, name=MARKUP + "\u202e")
        page.wait_for_selector("#history >> text=recovered")
        assert page.inner_text("main").count(MARKUP) >= 12
        assert_only_text(page)
        for trace in runs:
            page.goto(f"{served.url}/runs/{id_of(trace)}")
            page.fill("#note", MARKUP + "\u202e\x1b")
            page.click("#confirm")
            page.wait_for_selector("#record li")
            page.click("#steps summary")
            assert page.inner_text("#record").count(MARKUP) == 2
            assert all(MARKUP in page.inner_text(part) for part in ("h1", ".sentence", "#steps", ".charts", ".text"))
            assert_only_text(page)
        page.click("#conversation")
        page.wait_for_selector("#looping")
        assert page.locator("#history tbody tr").count() == 2
        assert_only_text(page)
        page.goto(f"{served.url}/runs/{id_of(runs[1])}")
        page.click("#fail")
        page.wait_for_selector(".entry")
        assert_only_text(page)
        for path in ("overview", "lessons"):
            page.goto(f"{served.url}/{path}")
            assert MARKUP in page.inner_text("main")
            assert_only_text(page)
        for start in ("?q", "?sort", "?after", "?service", "?fingerprint", "overview?service"):
            page.goto(f"{served.url}/{start}={quote(MARKUP + CONTROLS)}")
            assert_only_text(page)
        # An update parses the page anew, in another way.
        page.goto(served.url)
        served.play(newest := hostile(), leave_open=True)
        page.wait_for_selector(f"#row-{id_of(newest)}")
        assert_only_text(page)


def test_a_page_updates_by_itself_keeps_what_the_reader_did_and_says_when_it_cannot(browser, tmp_path):
    trace = loop(8)
    with tab(browser) as page:
        with behind_otlp(tmp_path, **BOTH_TOKENS) as served:
            served.play(trace, leave_open=True)
            page.goto(f"{served.url}/runs/{id_of(trace)}")
            sign_in(page, TOKEN)
            page.click("#steps summary")
            page.fill("#note", "half a tho")
            for _ in range(12):
                trace.call("search", {"query": "refund policy"}, "No article matches. Try other words.")
            served.play(trace, leave_open=True)
            page.wait_for_selector(".badge.critical")
            page.keyboard.type("ught")
            assert page.input_value("#note") == "half a thought"
            assert page.locator("#steps[open] tbody tr").count() == 40
            assert page.is_hidden("#stale")
            page.click("#pause")
            assert "paused" in page.inner_text("#stale")
            page.click("#pause")
            page.wait_for_selector("#stale", state="hidden")
        page.wait_for_selector("#stale >> text=out of date")


def test_the_keyboard_alone_finds_a_run_and_acknowledges_it(browser):
    trace = loop(20, "support")
    with in_process(**BOTH_TOKENS) as served, tab(browser) as page:

        def tab_to(element):
            for _ in range(20):
                page.keyboard.press("Tab")
                if page.evaluate("document.activeElement.id") == element:
                    return
            raise AssertionError(f"Tab never reaches {element}")

        served.play(loop(20, "other"), trace, leave_open=True)
        page.goto(served.url)
        sign_in(page, TOKEN)
        page.keyboard.type("/support\n")
        page.wait_for_selector(".filter")
        assert page.locator("#looping tbody tr").count() == 1
        tab_to(f"link-{id_of(trace)}")
        page.keyboard.press("Enter")
        page.wait_for_selector("#note")
        tab_to("note")
        page.keyboard.type("Enter here must not press Stop\n")
        tab_to("acknowledge")
        page.keyboard.press("Enter")
        page.wait_for_selector("#state >> text=acknowledged")
        assert [action["action"] for action in served.json(f"/api/runs/{id_of(trace)}")["actions"]] == ["acknowledge"]


def test_the_links_sort_and_turn_pages_without_a_script_and_load_nothing_else(browser):
    runs = [loop(times) for times in (6, 7, 8)]
    with in_process() as served, tab(browser, java_script_enabled=False) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        served.play(*runs, leave_open=True)
        page.goto(f"{served.url}/?limit=2")
        page.click("#sort-wasted-looping")
        page.wait_for_selector("[aria-sort=ascending]")
        page.click("#looping-next")
        page.wait_for_selector("#looping-first")
        assert page.get_attribute("#looping tbody tr", "id") == f"row-{id_of(runs[-1])}"
    assert len(asked) == 3


def test_dark_mode_follows_the_system(browser):
    brightness = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    with in_process() as served, tab(browser) as page:
        page.goto(served.url)
        assert page.evaluate(brightness) > 200
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(brightness) < 50
