import json

import pytest

from spinwatch.model.steps import Usage
from spinwatch.report.prices import cost_of
from spinwatch.settings import Price
from tests.support import otlp
from tests.support.programs import json_lines, spinwatch
from tests.support.traces import loop

OWN = {
    "house": Price(input=2, output=8, cached=0.5),
    "gpt-4o": Price(input=1, output=1),
    "free": Price(input=0, output=0),
}
MILLION = Usage(1_000_000)


@pytest.mark.parametrize(
    ("by_model", "own", "text"),
    [
        ({"gpt-4o": MILLION}, {}, "$2.50"),
        ({"gpt-4o": MILLION}, OWN, "$1.00"),
        ({"gateway/house": Usage(1_000_000, 1_000_000, cached=500_000)}, OWN, "$9.25"),
        ({"gpt-4o": Usage(1_000_000, cached=500_000)}, OWN, "$1.00"),
        ({"house": Usage(1_000)}, OWN, "$0.0020"),
        ({"free": MILLION}, OWN, "$0.00"),
        ({"house": MILLION, "unheard-of": MILLION}, OWN, "at least $2.00"),
        ({"unheard-of": MILLION, "": MILLION}, OWN, "None"),
    ],
)
def test_own_prices_outrank_list_prices_and_an_unknown_price_is_never_zero(by_model, own, text):
    assert str(cost_of(by_model, own)) == text


def test_a_scan_gives_dollars_beside_the_tokens_of_its_summary_and_its_incidents(tmp_path):
    traces = otlp.write(tmp_path / "traces", loop(11), loop(11))
    prices = json.dumps({"gpt-4o": {"input": 100, "output": 100}})
    printed = spinwatch("scan", traces, SPINWATCH_PRICES=prices).stdout
    assert "2,000 tokens ($0.20)  2 runs of agent repeat search" in printed
    assert "2,200 ($0.22), of which 2,000 ($0.20) without progress" in printed
    runs = json_lines(spinwatch("scan", "--json", traces, SPINWATCH_PRICES=prices).stdout)
    assert [run["wasted_usd"] for run in runs] == pytest.approx([0.1, 0.1])
