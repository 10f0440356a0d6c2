import re

import pytest
from msgspec.structs import replace

from tests.support import otlp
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


def test_the_dearest_runs_keep_their_text_and_the_others_say_that_theirs_is_left_out(tmp_path):
    traces = [Trace() for _ in range(12)]
    for tokens, trace in enumerate(traces, 100):
        for chapter in range(18):
            trace.call("open_book", {"chapter": chapter}, f"Chapter {chapter}. " + f"word{chapter} " * 3_000)
        for _ in range(6):
            trace.call("read", "page 1", LONG, tokens=tokens)
    spinwatch("scan", otlp.write(tmp_path / "t", *traces), "--html", tmp_path / "page")
    cards = (tmp_path / "page").read_text("utf-8").split("<article")[1:]
    has_every_step = ["Every step" in card for card in cards]
    assert has_every_step == sorted(has_every_step, reverse=True)
    assert (has_every_step[0], has_every_step[-1], sum(map(len, cards)) < 3_000_000) == (True, False, True)
    assert ["text is left out for all but" not in card for card in cards] == has_every_step
    assert "long texts is left out" in cards[0]
    for card in cards:
        linked = re.search('href="#(step-[^"]+)', card)[1]
        assert f'id="{linked}"' in card


@pytest.fixture
def page(screen, report):
    screen.goto(report.as_uri())
    return screen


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
    assert page.locator("#search").bounding_box()["y"] < 100
    found = {"Chat-7": ["50"], "called:open_book": ["50"], "stuck:open_book": [], "eade": ["50"], trace_id: ["39,900"]}
    for search, expected in (found | {"verifier": ["5,400", "5,400"]}).items():
        page.fill("#search", search)
        assert shown(page) == expected
    page.fill("#search", "")
    page.select_option("#sort", "tokens")
    assert shown(page) == ["50", "39,900", "5,400", "5,400", "700"]
    page.check("#ascending")
    assert shown(page)[0] == "700"


@pytest.mark.integration
def test_the_symptoms_add_up_and_each_leads_to_its_runs(page):
    amounts = [int(text.replace(",", "")) for text in page.locator(".symptoms td b").all_text_contents()]
    assert f"{sum(amounts):,}" == page.inner_text("#wasted-tokens") == "51,450"
    page.click(".symptoms >> text=search repeats")
    assert shown(page) == ["39,900", "700"]
    page.click("#clear")
    assert len(shown(page)) == 5


@pytest.mark.integration
def test_a_finding_leads_to_its_steps_whole_text_which_stands_on_the_page_once(page):
    page.fill("#search", "reader")
    assert "Its last words" not in page.inner_text("main")
    page.click("article:visible dt:text-is('repetition') + dd .step-link")
    assert "Its last words, with [redacted]" in page.inner_text("tr:target")
    assert page.inner_text("main").count("Its last words") == 1
    assert page.inner_text("main").count("as in step 14") == 5
