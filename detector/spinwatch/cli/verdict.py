"""`spinwatch verdict`"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from spinwatch.cli.common import AsJson, Config, StateDir, StoreUrl, load_settings, print_json, results, say
from spinwatch.cli.verdict_senders import ask_receivers
from spinwatch.errors import UserError
from spinwatch.formats.tables import Row
from spinwatch.formats.verdict_files import Defaults, given_by, read_verdicts, verdict_of
from spinwatch.model.verdicts import Answer, LateVerdict
from spinwatch.report.terminal import print_rows
from spinwatch.settings import Settings
from spinwatch.settings.gate import EvaluatorType
from spinwatch.storage import existing_store
from spinwatch.text.basics import plural

_SHORT_ID = 10
_TRACE_ID_DIGITS = 32


def verdict(
    run: Annotated[str | None, typer.Argument(metavar="[TRACE_ID]", help="The run's trace id.")] = None,
    passed: Annotated[bool, typer.Option("--pass", help="The run did its task.")] = False,
    failed: Annotated[bool, typer.Option("--fail", help="It did not.")] = False,
    score: Annotated[float | None, typer.Option(metavar="NUMBER", help="A score instead.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="Take the verdicts from a file, or - for stdin.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who gives it.")] = None,
    kind: Annotated[
        EvaluatorType | None, typer.Option("--type", help="What the evaluator is. --model implies llm_judge.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model that judged.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The check. Default: overall.")] = None,
    pass_mark: Annotated[float | None, typer.Option(metavar="NUMBER", help="The lowest score that passes.")] = None,
    lower_is_better: Annotated[bool, typer.Option("--lower-is-better", help="Then it is the highest.")] = False,
    held_out: Annotated[bool, typer.Option("--held-out", help="The agent did not write this check.")] = False,
    span: Annotated[str | None, typer.Option(metavar="SPAN_ID", help="The step or the job that is judged.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. Kept only with content.capture.")] = None,
    receiver: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Ask this receiver, not a store. May be repeated.")
    ] = None,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    store: StoreUrl = None,
    config: Config = None,
) -> None:
    """Give a verdict on a run that is over, and print the gate's decision.

    A file is CSV or JSON Lines with the columns trace_id, verdict or score, by and type; or an export of
    Phoenix's annotations or Langfuse's scores. The options fill in what its rows leave out.

    The exit status is 1 if a verdict could not be used.
    """
    settings = load_settings(config, state_dir=state_dir, store=store)
    defaults = Defaults(
        name=name,
        by=by,
        evaluator_type=kind,
        model=model,
        pass_mark=pass_mark,
        lower_is_better=lower_is_better or None,
        held_out=held_out,
    )
    outcomes = passed + failed + (score is not None)
    if file is None and run and not outcomes and Path(run).is_file():
        file = Path(run)
        run = None
    if file is not None and (run or outcomes or span or note):
        raise UserError("--file takes the place of TRACE_ID, --pass, --fail, --score, --span and --note")
    if file is not None:
        all_used = _import(file, defaults, settings, receiver or [], as_json=as_json)
        raise typer.Exit(0 if all_used else 1)
    if run is None or outcomes != 1:
        raise UserError("give a TRACE_ID and one of --pass, --fail and --score, or give --file")
    if not (by or model or "").strip():
        raise UserError("say who gives the verdict, with --by NAME")
    cells = {"trace_id": run, "span_id": span, "passed": None if score is not None else passed}
    given = given_by(verdict_of(Row("verdict", {**cells, "score": score, "note": note}), defaults), time.time())
    (answer,) = _give([given], settings, receiver or [])
    if as_json:
        print_json(msgspec.to_builtins(answer))
    if answer.problem:
        say(f"{run}: {answer.problem}")
        if answer.fate == "unknown_run" and len(run) < _TRACE_ID_DIGITS:
            say(f"a whole trace id has {_TRACE_ID_DIGITS} hex digits, and the start of one finds no run")
        raise typer.Exit(1)
    if not as_json:
        print_rows(results(), [(str(answer.reason), str(answer.explanation)), *_entry_rows(answer)])


def _import(file: Path, defaults: Defaults, settings: Settings, receivers: Sequence[str], *, as_json: bool) -> bool:
    """Returns whether every row could be used."""
    unreadable: list[UserError] = []
    rows = read_verdicts(file, defaults, time.time(), unreadable.append)
    for error in unreadable:
        say(str(error))
    answers = _give([given for _, given in rows], settings, receivers)
    for (place, _), answer in zip(rows, answers, strict=True):
        if answer.problem:
            say(f"{place}: {answer.problem}")
        if as_json:
            print_json({"row": place, **msgspec.to_builtins(answer)})
    by_run = {answer.run: answer for answer in answers if answer.fate == "taken"}
    if by_run and not as_json:
        print_rows(results(), [(str(run), str(each.reason), str(each.explanation)) for run, each in by_run.items()])
    fates = Counter(answer.fate for answer in answers)
    changes = Counter(answer.change for answer in by_run.values())
    unused = len(unreadable) + len(answers) - fates["taken"] - fates["known"]
    say(
        f"{plural(fates['taken'], 'verdict')} taken, {fates['known']:,} taken before, {unused:,} not usable; "
        f"entries: {changes['entry']:,} new, {changes['withdrawn']:,} withdrawn"
    )
    return not unused


def _give(verdicts: Sequence[LateVerdict], settings: Settings, receivers: Sequence[str]) -> list[Answer]:
    if receivers:
        return ask_receivers(receivers, settings.view.token, verdicts, say)
    from spinwatch.storage.late_verdicts import give_verdicts  # noqa: PLC0415 - loads SQLAlchemy

    return give_verdicts(existing_store(settings), settings, verdicts)


def _entry_rows(answer: Answer) -> list[tuple[str, str]]:
    if answer.entry_id is None:
        return []
    entry = answer.entry_id[:_SHORT_ID]
    if answer.change == "withdrawn":
        return [("entry", f"{entry} is withdrawn")]
    state = "is new" if answer.change else "stands"
    return [("entry", f"{entry} {state}; next: spinwatch reflections start {entry}")]
