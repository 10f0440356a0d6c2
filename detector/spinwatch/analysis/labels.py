"""Read the outcomes of runs from a labels file."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from spinwatch.errors import UserError
from spinwatch.formats.batch import parse_id
from spinwatch.formats.tables import read_rows


class Label(Struct, frozen=True):
    """What the user says of one run."""

    succeeded: bool
    task_id: str | None


def read_labels(*paths: Path) -> dict[int, Label]:
    """By trace id. Rows whose outcome is `unknown` are left out."""
    labels: dict[int, Label] = {}
    for row in (row for path in paths for row in read_rows(path)):
        column = "success" if row.has("success") else "outcome"
        text = row.text("trace_id")
        try:
            trace_id = parse_id(text, 16)
        except ValueError:
            raise UserError(f"{row.place}: trace_id {text[:40]!r} is not a trace id in hex") from None
        if row.text(column).lower() == "unknown":
            continue
        label = Label(row.flag(column), row.text("task_id") if row.has("task_id") else None)
        if labels.setdefault(trace_id, label).succeeded != label.succeeded:
            raise UserError(f"{row.place}: trace {text} has two different outcomes")
    return labels
