"""Small files that people write or that spreadsheets save: JSON, JSON Lines and CSV."""

from __future__ import annotations

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from spinwatch.errors import UserError

_MAX_BYTES = 256 * 2**20
_YES = {"true", "t", "yes", "y", "pass", "passed", "success", "succeeded", "solved", "wahr", "vrai", "verdadero"}
_NO = {"false", "f", "no", "n", "fail", "failed", "failure", "unsolved", "falsch", "faux", "falso"}
_MAX_TITLE_LINES = 20
# The list, and where its next page is.
_ENVELOPE_FIELDS = 2
_ID_COLUMN = re.compile(r"""(?:^|[,;\t|])[ "]{0,3}(?:task|trace|span)[ _-]?id[ "]{0,3}(?:[,;\t|]|$)""", re.I | re.M)
# A comment or a Markdown fence above JSON Lines is then named as a bad row, and does not make the file CSV.
_STARTS_AS_JSON = re.compile(r"\A\s*+(?:\[|(?:[#/`][^\n]{0,500}\n\s*+){0,20}\{)")
_GROUPED = re.compile(r"\d{1,3}(?:([,.' \u00a0\u202f])\d{3})(?:\1\d{3})*(?:[.,]0{1,2})?")

OnBadRow = Callable[[UserError], None]


class Row:
    """One row. Its errors name the file and the line.

    Columns go by names such as `trace_id`, however the file spells them, and a nested object's as `result.label`.
    """

    def __init__(self, place: str, cells: Mapping[str, Any]) -> None:
        self.place = place
        self._cells: dict[str, Any] = {}
        for key, value in cells.items():
            self._cells[_column(key)] = value
            if isinstance(value, dict):
                self._cells |= {f"{_column(key)}.{_column(inner)}": each for inner, each in value.items()}

    def __contains__(self, column: str) -> bool:
        """Whether the row has the column, blank or not."""
        return column in self._cells

    def has(self, column: str) -> bool:
        return self._cells.get(column) is not None and bool(str(self._cells[column]).strip())

    def text(self, column: str) -> str:
        if column not in self._cells:
            raise UserError(f"{self.place}: no {column} column (found {', '.join(filter(None, self._cells))[:200]})")
        if not self.has(column):
            raise UserError(f"{self.place}: {column} is blank")
        return str(self._cells[column]).strip()

    def flag(self, column: str) -> bool:
        word = self.text(column).lower()
        if word in _YES or word in _NO or re.fullmatch(r"[01](?:[.,]0+)?", word):
            return word in _YES or word[0] == "1"
        raise UserError(f"{self.place}: {column} is {word[:40]!r}; write true or false, or 1 or 0")

    def count(self, column: str) -> int:
        text = self.text(column)
        if grouped := _GROUPED.fullmatch(text):
            text = re.sub(r"[.,]0{1,2}$", "", text).replace(grouped[1], "")
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            number = -1
        if not (0 <= number < 1e18 and number == int(number)):
            raise UserError(f"{self.place}: {column} is {text[:40]!r}, not a whole number of 0 or more")
        return int(number)


def read_text(path: Path) -> str:
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from None
    if len(data) > _MAX_BYTES:
        raise UserError(f"{path}: larger than the limit of {_MAX_BYTES >> 20} MiB")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise UserError(f"{path}: looks like a workbook or an archive; save it as CSV or JSON")
    try:
        return data.decode(json.detect_encoding(data)).lstrip("\ufeff")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")  # what Excel's plain "CSV" is in the Americas and western Europe


def read_json(path: Path) -> Any:
    return _parsed(read_text(path), str(path))


def read_rows(path: Path, on_bad_row: OnBadRow | None = None) -> list[Row]:
    """With `on_bad_row`, a row that cannot be read is handed to it and left out, instead of refusing the file."""
    text = read_text(path)
    rows = []
    is_empty = True
    for row in _json_rows(text, path) if _STARTS_AS_JSON.match(text) else _csv_rows(text, path):
        is_empty = False
        if isinstance(row, Row):
            rows.append(row)
        elif on_bad_row is None:
            raise row
        else:
            on_bad_row(row)
    if is_empty:
        raise UserError(f"{path}: has no rows")
    return rows


@lru_cache(maxsize=1_024)
def _column(key: object) -> str:
    return re.sub(r"[\s-]+|(?<=[a-z]{2})(?=[A-Z][a-z]|ID)", "_", str(key).strip()).lower()


def _parsed(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{place}: not valid JSON ({str(error)[:100]})") from None


def _json_rows(text: str, path: Path) -> Iterator[Row | UserError]:
    """Of a list, of JSON Lines, or of the `data` in the answers of an API."""
    lines = io.StringIO(text, newline="").readlines()
    first = next(line for line in lines if line.strip())
    # No line of JSON Lines ends with an opening bracket.
    if first.lstrip().startswith("[") or first.rstrip().endswith(("{", "[")):
        yield from _json_items(_parsed(text, str(path)), str(path))
        return
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield from _json_items(_parsed(line, f"{path} line {number}"), f"{path} line {number}")
        except UserError as error:
            yield error


def _json_items(value: Any, place: str) -> Iterator[Row | UserError]:
    if isinstance(value, dict) and isinstance(value.get("data"), list) and len(value) <= _ENVELOPE_FIELDS:
        value = value["data"]
    items = {place: value}
    if isinstance(value, list):
        items = {f"{place} item {number}": item for number, item in enumerate(value, 1)}
    for own_place, item in items.items():
        yield Row(own_place, item) if isinstance(item, dict) else UserError(f"{own_place}: not a JSON object")


def _csv_rows(text: str, path: Path) -> Iterator[Row | UserError]:
    lines = io.StringIO(text, newline="").readlines()
    hint = re.match(r'"?sep=(.)"?\s', text)
    # A title may stand above the header, which is the first line that names an id.
    above = next(
        (number for number, line in enumerate(lines[:_MAX_TITLE_LINES]) if _ID_COLUMN.search(line.rstrip())), 0
    )
    first = "".join(lines[above : above + 1])
    reader = csv.reader(lines, delimiter=hint[1] if hint else max(",;\t|", key=first.count), skipinitialspace=True)
    header: list[str] | None = None
    try:
        for cells in reader:
            place = f"{path} line {reader.line_num}"
            if not "".join(cells).strip() or reader.line_num <= above:
                continue
            if header is None:
                header = cells
            elif "".join(cells[len(header) :]).strip():
                yield UserError(f"{place}: has {len(cells)} cells under a header of {len(header)}")
            elif cells != header:
                yield Row(place, dict(zip(header, [*cells, *[""] * len(header)], strict=False)))
    except csv.Error as error:
        raise UserError(f"{path} line {reader.line_num}: not valid CSV ({error})") from None
