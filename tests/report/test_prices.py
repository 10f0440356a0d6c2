import pytest

from spinwatch.model.steps import Usage
from spinwatch.report.prices import cost_of
from spinwatch.settings import Price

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
