"""From the overview to a run, and from a run to a lesson: in Chromium, at phone and desktop width."""

import itertools
import re
import time
from datetime import date

import pytest

from spinwatch.model.spans import span_hex
from spinwatch.model.waste import DAY
from spinwatch.reflections.assessment import REFLECTION_FIELDS
from spinwatch.reflections.workflow import Workflow
from tests.support.browser import sign_in
from tests.support.live_view import BOTH_TOKENS, TOKEN, id_of, in_process
from tests.support.stores import new_place
from tests.support.traces import Trace, healthy, loop

pytestmark = pytest.mark.integration
_numbers = itertools.count(10)


@pytest.fixture(scope="module")
def served():
    with new_place() as place, in_process(**place.settings, **BOTH_TOKENS) as started:
        started.workflow = Workflow(place.open())
        yield started


@pytest.fixture
def page(screen, served):
    screen.goto(served.url)
    sign_in(screen, TOKEN)
    return screen


@pytest.fixture
def name():
    """A task type that no other test has."""
    return f"task{next(_numbers)}"


def search(page, text):
    """The ids of the runs that it finds."""
    page.fill("#search", text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return listed(page)


def listed(page):
    return [row.get_attribute("id").removeprefix("row-") for row in page.locator("tr[id^=row-]").all()]


def follow(page, selector):
    with page.expect_navigation():
        page.click(selector)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_overviews_rows_add_up_and_lead_to_their_runs(page, served, name):
    this_week = [loop(21, name, start=time.time() - 2 * DAY), loop(11, name)]
    served.play(healthy(start=time.time() - 20 * DAY))
    served.play(loop(16, name, start=time.time() - 9 * DAY), *this_week, loop(6, f"{name}b"))
    follow(page, "#to-overview")
    amounts = [int(text.replace(",", "")) for text in page.locator(".symptoms td b").all_text_contents()]
    assert f"{sum(amounts):,}" == page.inner_text("#wasted-tokens")
    row = f".symptoms tr:has-text('{name}'):not(:has-text('{name}b'))"
    assert all(part in page.inner_text(row) for part in ("search repeats", "3,000", "$0.0", "↑ 2.0×"))
    assert page.locator("svg.bars rect").count() >= 3
    follow(page, f"{row} a")
    assert (listed(page), page.inner_text("#history-count")) == ([id_of(trace) for trace in this_week], "2")
    assert "search repeats" in page.inner_text(".filter")
    page.go_back()
    with page.expect_navigation():
        page.select_option("#service", "shop")
    for period, tokens in (("day", "1,000"), ("all", "4,500")):
        follow(page, f"#period-{period}")
        assert (page.inner_text(f"{row} b"), page.input_value("#service")) == (tokens, "shop")


def test_a_person_takes_a_run_from_its_verdict_to_a_lesson_and_withdraws_it(page, served, name):
    trace = Trace(name)
    for _ in range(8):
        trace.call("search", "refund policy", "No article matches.", tokens=1_000 * int(name[4:]))
    served.play(trace)
    follow(page, "#to-lessons")
    follow(page, f"#waiting #link-{id_of(trace)}")
    run_page = page.url
    for _ in range(2):
        follow(page, "#fail")
    assert "No record yet" in page.inner_text(".entry")
    assert re.fullmatch(r"FAIL Ana on overall \(human\) [\d-]+ [\d:]+ UTC", page.inner_text("#verdicts").strip())
    follow(page, "#to-lessons")
    assert id_of(trace) not in listed(page)
    command = page.inner_text(f"#entries tr:has-text('{name}') code")
    record = served.workflow.start(command.split()[-1])
    reflection = dict.fromkeys(REFLECTION_FIELDS, f"<h6>Mend {name}") | {"change_scope": f"shop/{name}"}
    served.workflow.revise({"id": record.id, "reflection": reflection})
    served.workflow.check(record.id, passed=True)
    served.workflow.accept(record.id, "Bo", date(2999, 1, 1), "revert", seen=())
    follow(page, "#to-overview")
    follow(page, f".symptoms tr:has-text('{name}') >> text=lesson {record.id}")
    assert all(part in page.inner_text(f"#lesson-{record.id}") for part in (f"<h6>Mend {name}", "by Bo"))
    page.goto(run_page)
    assert all(part in page.inner_text("#review") for part in (f"Record {record.id} is accepted", f"Mend {name}"))
    page.click("#pass")
    page.wait_for_selector(".entry .tag >> text=withdrawn")
    earlier, latest = page.locator("#verdicts li").all_inner_texts()
    assert (earlier.startswith("FAIL Ana"), "changed since" in earlier, latest.startswith("PASS Ana")) == (True,) * 3
    assert f"Record {record.id} is withdrawn" in page.inner_text("#review")
    follow(page, "#to-lessons")
    assert name not in page.inner_text("main")


def test_search_finds_what_the_pages_show(page, served, name):
    conversation = f"{name}-{'long' * 60}"
    stuck = Trace(f"refunds-{name}", attributes={"gen_ai.conversation.id": conversation})
    for _ in range(8):
        stuck.call(f"find_{name}", "refund policy", "No article matches.")
    passing = healthy()
    passing.call(f"find_{name}", "opening hours", "From nine to five.")
    batch = Trace("batch")
    batch._root = {}
    with batch.inside("job", {"gen_ai.operation.name": "invoke_agent", "spinwatch.task.type": "job"}):
        batch.call("list_orders", {"page": 1}, "orders 1 to 9")
    job_id = span_hex(batch.steps[-1].span_id)
    served.play(stuck, passing, batch)
    for text in (f"unds-{name.upper()}", conversation, f"stuck:find_{name}"):
        assert search(page, text) == [id_of(stuck)], text
    assert set(search(page, f"called: find_{name}")) == {id_of(stuck), id_of(passing)}
    assert search(page, job_id) == [f"{id_of(batch)}-{job_id}"]
    for text in ("sho", "worker-7", "repetition"):
        page.goto(f"{served.url}/?q={text}&limit=200")
        assert id_of(stuck) in listed(page), text


def test_a_list_has_a_count_dates_and_a_way_back_and_sorting_keeps_its_filter(page, served, name):
    served.play(*(loop(6 + number, name) for number in range(4)), *(healthy(name=name) for _ in range(3)))
    page.goto(f"{served.url}/?q={name}&limit=2")
    follow(page, "#sort-wasted-history")
    assert (page.inner_text("#history-count"), page.inner_text(".switch [aria-current]")) == ("7", "All runs")
    assert re.fullmatch(r"\d+ \w{3} [\d:]+", page.inner_text("#history time"))
    pages = [listed(page)]
    for _ in range(3):
        follow(page, "#history-next")
        pages.append(listed(page))
    assert len({run for each in pages for run in each}) == 7
    for expected in reversed(pages[:-1]):
        follow(page, "#history-previous")
        assert listed(page) == expected


def test_signing_out_ends_the_session_for_a_copy_of_its_cookie_too(page, served):
    cookies = page.context.cookies()
    follow(page, "#sign-out")
    page.context.add_cookies(cookies)
    assert page.goto(f"{served.url}/overview").status == 401
    sign_in(page, TOKEN)
    assert page.url == f"{served.url}/overview"
