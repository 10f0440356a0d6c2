"""A paired comparison of results by task, before and after a change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from spinwatch.analysis.intervals import paired_difference
from spinwatch.errors import UserError
from spinwatch.formats.tables import read_rows
from spinwatch.text.basics import plural


class TaskResult(Struct, frozen=True):
    """How one task came out in one of the two set-ups."""

    success: bool
    attempts: int
    tokens: int | None


class Totals(Struct, frozen=True):
    """The totals of one set-up, before or after, over the tasks that both have."""

    solved: int
    rate: float
    solved_alone: int
    attempts: int
    max_attempts: int
    # Over the tasks that have tokens on both sides.
    tokens: int | None
    unpaired: list[str]


class Comparison(Struct, frozen=True):
    """How two set-ups differ on the same tasks."""

    paired: int
    before: Totals
    after: Totals
    difference: float
    interval: tuple[float, float]
    p_value: float
    tasks_with_tokens: int
    more_attempts: str | None
    warnings: list[str]


def read_results(path: Path) -> dict[str, TaskResult]:
    results: dict[str, TaskResult] = {}
    for row in read_rows(path):
        task = row.text("task_id")
        if task in results:
            raise UserError(f"{row.place}: task {task[:80]!r} appears twice; give one row for each task")
        results[task] = TaskResult(
            row.flag("success"), row.count("attempts"), row.count("tokens") if row.has("tokens") else None
        )
    return results


def compare(before: Mapping[str, TaskResult], after: Mapping[str, TaskResult]) -> Comparison:
    from scipy.stats import binomtest  # noqa: PLC0415 - slow to import

    tasks = [task for task in before if task in after]
    if not tasks:
        raise UserError("the two files have no task_id in common")
    table = Counter((before[task].success, after[task].success) for task in tasks)
    lost = table[True, False]
    gained = table[False, True]
    costed = [task for task in tasks if before[task].tokens is not None and after[task].tokens is not None]
    old = _totals(before, after, tasks, costed, lost)
    new = _totals(after, before, tasks, costed, gained)
    more, warnings = _side_with_more_attempts(old, new)
    if unpaired := len(old.unpaired) + len(new.unpaired):
        warnings.append(f"{plural(unpaired, 'task')} in only one file, left out of every figure")
    return Comparison(
        paired=len(tasks),
        before=old,
        after=new,
        difference=(gained - lost) / len(tasks),
        interval=paired_difference(table[True, True], lost, gained, table[False, False]),
        p_value=float(binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0,
        tasks_with_tokens=len(costed),
        more_attempts=more,
        warnings=warnings,
    )


def _totals(
    own: Mapping[str, TaskResult],
    other: Mapping[str, TaskResult],
    tasks: Sequence[str],
    costed: Sequence[str],
    alone: int,
) -> Totals:
    solved = sum(own[task].success for task in tasks)
    attempts = [own[task].attempts for task in tasks]
    tokens = sum(own[task].tokens or 0 for task in costed) if costed else None
    return Totals(
        solved, solved / len(tasks), alone, sum(attempts), max(attempts), tokens, [t for t in own if t not in other]
    )


def _side_with_more_attempts(before: Totals, after: Totals) -> tuple[str | None, list[str]]:
    """The side that had more attempts in all or, failing that, on a single task."""
    sides = sorted(
        {"before": before, "after": after}.items(), key=lambda item: (item[1].attempts, item[1].max_attempts)
    )
    (_, fewer), (name, more) = sides
    if (fewer.attempts, fewer.max_attempts) == (more.attempts, more.max_attempts):
        return None, []
    return name, [
        f"the {name} side had more attempts: {more.attempts:,} against {fewer.attempts:,}, "
        f"and up to {more.max_attempts} a task against {fewer.max_attempts}. "
        "Extra retries pass for learning; give both sides the same budget"
    ]
