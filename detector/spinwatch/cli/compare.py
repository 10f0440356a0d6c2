"""`spinwatch compare`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from spinwatch.analysis import comparison
from spinwatch.cli.common import AsJson, print_json, results, say
from spinwatch.report.terminal import plain, print_rows

_SIGNIFICANT = 0.05


def compare(
    before: Annotated[Path, typer.Argument(metavar="BEFORE")],
    after: Annotated[Path, typer.Argument(metavar="AFTER")],
    as_json: AsJson = False,
) -> None:
    """Check whether a change really solves more tasks.

    Each file is CSV or JSON Lines with task_id, success, attempts and, optionally, tokens.
    """
    found = comparison.compare(comparison.read_results(before), comparison.read_results(after))
    if as_json:
        print_json(msgspec.to_builtins(found))
        for warning in found.warnings:
            say(warning)
        return
    console = results()
    sides = {"before": found.before, "after": found.after}
    for warning in found.warnings:
        console.print(plain(f"WARNING: {warning}.", "bold yellow"), end="\n\n")
    rows = [
        (
            name,
            f"{side.solved:,} of {found.paired:,} solved ({side.rate:.1%}), {side.solved_alone:,} by this side alone; "
            f"{side.attempts:,} attempts" + ("" if side.tokens is None else f", {side.tokens:,} tokens"),
        )
        for name, side in sides.items()
    ]
    low, high = (100 * end for end in found.interval)
    p_value = f"p = {found.p_value:.3f}" if found.p_value >= 0.001 else "p < 0.001"
    meaning = "unlikely to be chance" if found.p_value < _SIGNIFICANT else "chance could explain this difference"
    rows.append(("difference", f"{100 * found.difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"))
    rows.append(("McNemar", f"{p_value}, exact: {meaning}"))
    if 0 < found.tasks_with_tokens < found.paired:
        rows.append(("tokens", f"cover the {found.tasks_with_tokens:,} tasks that have them on both sides"))
    rows += [(f"only {name}", ", ".join(side.unpaired)) for name, side in sides.items() if side.unpaired]
    print_rows(console, rows)
