"""Read what users say of their runs: how each came out, or whether it was stuck."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from spinwatch.errors import UserError
from spinwatch.formats.batch import parse_id
from spinwatch.formats.tables import Row, read_rows

_LOOP_LABELS = {"healthy": True, "stuck": False, "unclear": None}


class Label(Struct, frozen=True):
    """What the user says of one run."""

    # Whether it should be left alone: it succeeded, or it was healthy.
    good: bool
    task_id: str | None


class Labels(Struct, frozen=True):
    """Both kinds of label, by trace id."""

    outcomes: dict[int, Label] = {}
    loops: dict[int, Label] = {}


def read_labels(*paths: Path) -> Labels:
    """Read a file whose rows have an outcome, a loop label or both. Blank, `unknown` and `unclear` are left out."""
    labels = Labels()
    for row in (row for path in paths for row in read_rows(path)):
        column = "success" if row.has("success") else "outcome"
        has_outcome = row.has(column)
        # Beside an outcome, a column of this name may mean something else.
        has_loop_label = row.has("label") and (not has_outcome or row.text("label").lower() in _LOOP_LABELS)
        if has_loop_label:
            _add(labels.loops, row, _loop_label(row), "loop labels")
        if has_outcome or not has_loop_label:
            is_blank = column in row and not has_outcome
            unknown = is_blank or row.text(column).lower() == "unknown"
            _add(labels.outcomes, row, None if unknown else row.flag(column), "outcomes")
    return labels


def _loop_label(row: Row) -> bool | None:
    word = row.text("label").lower()
    if word not in _LOOP_LABELS:
        raise UserError(f"{row.place}: label is {word[:40]!r}; write stuck, healthy or unclear")
    return _LOOP_LABELS[word]


def _add(known: dict[int, Label], row: Row, good: bool | None, kind: str) -> None:
    text = row.text("trace_id")
    try:
        trace_id = parse_id(text, 16)
    except ValueError:
        raise UserError(f"{row.place}: trace_id {text[:40]!r} is not a trace id in hex") from None
    if good is None:
        return
    label = Label(good, row.text("task_id") if row.has("task_id") else None)
    if known.setdefault(trace_id, label).good != good:
        raise UserError(f"{row.place}: trace {text} has two different {kind}")
