import re

import pytest
from msgspec.structs import replace

from tests.support import otlp
from tests.support.browser import chromium, tab
from tests.support.programs import spinwatch
from tests.support.traces import Trace, history, loop

MARKUP = '"></div></svg><script>document.title="ran"</script><img src=x onerror="document.title=1"><h6>&amp;'
CONTROLS = "\x1b\u202e"
LONG = "A long result. " * 600 + "Its last words, with sk-abcdefghijklmnop1234."


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    stuck = [Trace(MARKUP, attributes={"gen_ai.conversation.id": MARKUP + CONTROLS}) for _ in range(2)]
    for trace in stuck * 7:
        trace.call(MARKUP, MARKUP, MARKUP + " sk-abcdefghijklmnop1234 \ud800\x1b\u202e", tokens=900)
        trace.score(MARKUP, score=0.5, mark=0.9, why=MARKUP)
    resource = {"service.name": MARKUP + CONTROLS, "service.instance.id": MARKUP + CONTROLS}
    for trace in stuck:
        trace.steps = [replace(step, resource=resource) for step in trace.steps]
    wordy = Trace("reader", attributes={"gen_ai.conversation.id": "chat-7"})
    wordy.call("open_book", "atlas", "Opened.", tokens=50_000)
    for _ in range(6):
        wordy.call("read", "page 1", LONG, tokens=10)
    traces = otlp.write(folder / "t", *history(), loop(), *stuck, loop(400), wordy)
    spinwatch("scan", traces, "--html", folder / "report.html")
    return folder / "report.html"


def test_the_page_is_self_contained_sorted_by_waste_and_free_of_secrets(report):
    source = report.read_text("utf-8")
    assert re.findall(r'class="waste">([\d,]+)', source) == ["39,900", "5,400", "5,400", "700", "50"]
    assert not re.search(r'https?://|url\(|href="(?!#|data:,)|sk-abc', source)
    for part in ("Incidents", "pass mark 0.9", "median 1", "steps left out", "no entry (not_independent)", "$0.10"):
        assert part in source


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, report):
    with tab(browser, viewport={"width": 360, "height": 740}) as opened:
        opened.goto(report.as_uri())
        yield opened


def shown(page):
    return [text.split()[0] for text in page.locator("article:visible .waste").all_inner_texts()]


@pytest.mark.integration
def test_in_a_browser_markup_from_spans_stays_text(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert page.title() == "Spinwatch report"
    assert page.locator("dt:text-is('owner') + dd").nth(1).inner_text().count(MARKUP) == 3
    assert not re.search("[\x1b\u202e]", page.content())
    assert (page.locator("script").count(), page.locator("img, h6").count()) == (1, 0)
    assert page.locator("circle").count() > 10
    assert page.locator(".tool.repeat").count() > 20
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.integration
def test_runs_are_searched_and_sorted(page):
    trace_id = page.inner_text("article header code")
    for search, expected in {"Chat-7": ["50"], "open_book": ["50"], "reader": ["50"], trace_id: ["39,900"]}.items():
        page.fill("#search", search)
        assert shown(page) == expected
    page.fill("#search", "")
    page.select_option("#sort", "tokens")
    assert shown(page) == ["50", "39,900", "5,400", "5,400", "700"]
    page.check("#ascending")
    assert shown(page)[0] == "700"


@pytest.mark.integration
def test_a_steps_full_text_opens_and_stands_on_the_page_once(page):
    page.fill("#search", "reader")
    page.click("text=Every step >> visible=true")
    assert "Its last words" not in page.inner_text("main")
    page.click(".full summary >> visible=true")
    assert page.inner_text("main").count("Its last words, with [redacted]") == 1
    assert page.inner_text("main").count("(as in step 4)") == 5
