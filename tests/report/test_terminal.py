import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from spinwatch.report.terminal import print_rows


def printed(rows, width):
    console = Console(file=io.StringIO(), width=width)
    print_rows(console, rows)
    return console.file.getvalue().splitlines()


def test_columns_line_up_and_the_last_wraps_under_itself():
    rows = [("検索", "one two three four five six seven"), ("result", "[bold]as typed"), ("gate", "")]
    assert printed(rows, 40) == [
        "  検索    one two three four five six",
        "          seven",
        "  result  [bold]as typed",
        "  gate",
    ]


@pytest.mark.parametrize("width", [20, 60, 80, 200])
def test_rows_fit_any_width_and_lose_nothing(width):
    lines = printed([("a" * 30, "b" * 30, "c" * 90)], width)
    assert max(map(cell_len, lines)) <= width
    assert ["".join(lines).count(letter) for letter in "abc"] == [30, 30, 90]


def test_no_rows_print_nothing():
    assert printed([], 80) == []
