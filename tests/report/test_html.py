import os
import re
from html.parser import HTMLParser

import pytest

from tests.support import otlp
from tests.support.programs import program, run, spinwatch
from tests.support.traces import Trace, history, loop

MARKUP = '"></div></svg><script>document.title="ran"</script><img src=x onerror="document.title=1"><h6>&amp;'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.classes, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.classes.append(dict(attributes).get("class"))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, stuck = tmp_path_factory.mktemp("report"), [Trace(MARKUP), Trace(MARKUP)]
    for trace in stuck * 7:
        trace.call(MARKUP, MARKUP, MARKUP + " sk-abcdefghijklmnop1234 \ud800", tokens=900)
        trace.score(MARKUP, score=0.5, mark=0.9, why=MARKUP)
    spinwatch("scan", otlp.write(folder / "t", *history(), loop(), *stuck, loop(400)), "--html", folder / "report.html")
    return folder / "report.html"


def test_the_page_is_self_contained_sorted_by_waste_and_free_of_secrets(report):
    source = report.read_text("utf-8")
    assert re.findall(r'class="waste">([\d,]+)', source) == ["39,900", "5,400", "5,400", "700"]
    assert not re.search(r'https?://|url\(|href="[^#]|sk-abc', source)
    for part in ("Incidents", "pass mark 0.9", "median 1", "steps left out", "no entry (not_independent)"):
        assert part in source


@pytest.mark.integration
def test_in_a_browser_markup_from_spans_stays_text(report, tmp_path):
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path}", *(f"--disable-{each}" for each in quiet)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium refuses to start as root without it
    page = Page(run(program("chromium", "google-chrome"), *flags, "--dump-dom", report.as_uri()).stdout)
    assert page.text.split()[:2] == ["Spinwatch", "report"]
    assert MARKUP in page.text
    assert {"svg", "polyline", "circle"} <= page.tags
    assert not {"script", "img", "h6"} & page.tags
    assert page.classes.count("tool repeat") > 20
