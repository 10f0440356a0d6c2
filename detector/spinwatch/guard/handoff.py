"""The handoff that a guard gives its caller, and how it reads."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from spinwatch.model.events import SCHEMA_VERSION
from spinwatch.model.handoffs import Attempt, HandoffData
from spinwatch.report.prices import Dollars
from spinwatch.text.basics import plural, printable


@dataclass(frozen=True, slots=True)
class Handoff(HandoffData):
    """A stopped run, for the person who takes over.

    It holds content as it was recorded, unredacted, and stays with the caller.
    """

    def to_dict(self) -> dict[str, Any]:
        return {"schema_version": SCHEMA_VERSION, **self.fields()}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_markdown(self) -> str:
        return "\n\n".join(_markdown(self)) + "\n"


def _markdown(handoff: Handoff) -> Iterator[str]:
    cost = handoff.cost
    best = handoff.best
    last = handoff.last
    yield f"# Handoff: {_inline(handoff.task_type)}"
    yield f"**Stopped:** {_inline(handoff.explanation)}."
    calls = f"{plural(int(cost['model_calls']), 'model call')} and {plural(int(cost['tool_calls']), 'tool call')}"
    usd = cost.get("usd", cost.get("usd_at_least"))
    dollars = "" if usd is None else f" ({Dollars(usd, complete='usd' in cost)})"
    yield f"**Cost:** {cost['tokens']:,} tokens{dollars}, {calls} in {cost['seconds']:g} s. Trace `{handoff.trace_id}`."
    yield "## Task"
    yield _block(handoff.task)
    if best is not None and last is not None and best.number != last.number:
        yield from _attempt("## Best attempt", best)
    if last is not None:
        yield from _attempt("## Last attempt, also the best" if best == last else "## Last attempt", last)
    yield from _list("Findings", [f"{each['severity']}: {each['summary']}" for each in handoff.findings])
    if handoff.account:
        yield "## The agent's own account (unverified)"
        yield _block(handoff.account)
    if others := [each for each in handoff.attempts if each not in (best, last)]:
        yield "## Other attempts"
        for _, group in groupby(others, lambda each: (each.output, each.reviews)):
            first, *same = group
            yield from _attempt("### Attempt", first)
            if same:
                yield f"The next {plural(len(same), 'attempt')} shown, up to number {same[-1].number}: the same."
    yield from _list("Notes", list(handoff.notes))
    yield from _list("Left out", list(handoff.left_out))


def _attempt(heading: str, attempt: Attempt) -> Iterator[str]:
    number = f" {attempt.number}" if heading.startswith("###") else f" (number {attempt.number})"
    yield heading + number + (", a repeat" if attempt.repeat else "")
    yield _block(attempt.output)
    for review in attempt.reviews:
        parts = [
            {True: "passed", False: "failed", None: "no verdict"}[review.passed],
            review.score is not None and f"score {review.score:g}",
            review.pass_mark is not None and f"pass mark {review.pass_mark:g}",
            not review.independent and "not independent",
        ]
        yield f"**{_inline(review.name)}:** {', '.join(part for part in parts if part)}"
        if review.objection:
            yield _block(review.objection)


def _list(heading: str, items: list[str]) -> Iterator[str]:
    if items:
        yield f"## {heading}"
        yield "\n".join(f"- {_inline(item)}" for item in items)


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&|~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", printable(text))


def _block(text: str | None) -> str:
    """Text in a fence that nothing in it can close."""
    if not text:
        return "*Not recorded.*"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text, lines=True)}\n{fence}"
