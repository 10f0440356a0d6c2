"""`spinwatch calibrate`"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import tomli_w
import typer
from msgspec.structs import replace

from spinwatch.analysis.intervals import Rate
from spinwatch.analysis.labels import Label, read_labels
from spinwatch.analysis.loop_accuracy import MIN_RUNS, LoopAccuracy, loop_accuracy, without_cost
from spinwatch.analysis.sweep import TUNED_SETTINGS, Thresholds, Trial, run_trials, tables_for, thresholds_of
from spinwatch.cli.common import AsJson, Config, Inputs, StoreUrl, load_settings, print_json, read_inputs, results, say
from spinwatch.engine.baselines import Buckets, Key
from spinwatch.errors import UserError
from spinwatch.report.terminal import print_rows
from spinwatch.settings import Settings
from spinwatch.settings.sources import merge, read_file
from spinwatch.storage import open_store
from spinwatch.text.basics import plural

if TYPE_CHECKING:
    from spinwatch.analysis.calibration import LabelledRun, Performance, ThresholdChoice

_BUDGETS = (0.01, 0.02, 0.05, 0.1)


def calibrate(
    files: Inputs,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="CSV or JSON Lines with trace_id, outcome or label, and optionally task_id."),
    ] = None,
    budget: Annotated[float, typer.Option(metavar="PERCENT", help="Successful runs that may be flagged.")] = 3.0,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The settings file to write.")] = Path(
        "spinwatch.calibrated.toml"
    ),
    state_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the baselines go. Default: the setting, or spinwatch-state."),
    ] = None,
    store: StoreUrl = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the settings file if it exists.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Choose thresholds from your own runs and their outcomes, and write settings and warm baselines.

    A label (stuck or healthy) in place of an outcome also gives precision and recall.
    Without --labels, outcomes are the independent verdicts in the traces.
    """
    if not 0 < budget < 100:
        raise UserError(f"--budget is a percentage above 0 and below 100; got {budget:g}")
    if out.exists() and not force:
        raise UserError(f"{out}: exists; add --force to replace it, or choose another with --out")
    settings = load_settings(config, state_dir=state_dir, store=store)
    known = read_labels(*labels or ())
    share = budget / 100
    with read_inputs(files, settings) as (sorter, bar):
        task = bar.add_task("trying thresholds", total=None)
        trials, baselines = run_trials(sorter, settings, lambda: bar.advance(task))
    from spinwatch.analysis import calibration  # noqa: PLC0415 - loads scikit-learn

    by_loops = bool(known.loops) and not known.outcomes
    runs = _labelled(trials, known.loops if by_loops else known.outcomes, by_loops=by_loops, from_verdicts=not labels)
    successes = sum(each.succeeded for each in runs)
    counts = {"successes": successes, "failures": len(runs) - successes, "without_outcome": len(trials) - len(runs)}
    report: dict[str, Any] = {**counts, "labels": "loops" if by_loops else "outcomes", "written": []}
    named = known.outcomes.keys() | known.loops.keys()
    unmatched = named - {each.trace_id for each in trials}
    if named and unmatched == named:
        raise UserError("no label's trace_id names a run in the input")
    if unmatched:
        say(f"{plural(len(unmatched), 'label')} named no run in the input")
    if known.loops:
        report["loops"] = {"current": loop_accuracy(trials, known.loops, thresholds_of(settings))}
    good, bad = ("healthy runs", "stuck ones") if by_loops else ("successes", "failures")
    if not calibration.is_enough(runs, share):
        report["message"] = (
            f"Too few runs, so nothing was changed. A budget of {budget:g}% needs {calibration.min_successes(share)} "
            f"{good} and {calibration.MIN_FAILURES} {bad}, each from {calibration.FOLDS} tasks or more."
            + ("" if labels or runs else " The traces hold no independent verdicts; give --labels.")
        )
    else:
        study = calibration.Calibration(runs, thresholds_of(settings))
        budgets = sorted({share, *(each for each in _BUDGETS if calibration.is_enough(runs, each))})
        choices = {each: study.choose(each) for each in budgets}
        report |= {"current": study.at_current(), "current_critical": study.critical_at_current()}
        report |= {"trade_off": list(choices.values()), "chosen": choices[share]}
        if (thresholds := choices[share].thresholds) is None:
            report["message"] = f"No thresholds keep false alarms within {budget:g}%, so nothing was changed."
        else:
            if known.loops:
                report["loops"]["chosen"] = loop_accuracy(trials, known.loops, thresholds)
            report["written"] = written = _write(out, config, settings, thresholds, baselines)
            report["message"] = (
                f"Wrote {' and '.join(written)}. To use them, set SPINWATCH_CONFIG={out}. "
                "scan also needs --state-dir or --store."
            )
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        _print(report, thresholds_of(settings))


def _labelled(
    trials: Sequence[Trial], labels: Mapping[int, Label], *, by_loops: bool, from_verdicts: bool
) -> list[LabelledRun]:
    from spinwatch.analysis.calibration import LabelledRun  # noqa: PLC0415 - loads scikit-learn

    runs = []
    for trial in trials:
        label = labels.get(trial.trace_id)
        group = trial.conversation or str(trial.trace_id)
        if label is not None:
            runs.append(LabelledRun(without_cost(trial) if by_loops else trial, label.good, label.task_id or group))
        elif from_verdicts and trial.succeeded is not None:
            runs.append(LabelledRun(trial, trial.succeeded, group))
    return runs


def _write(
    out: Path, config: Path | None, settings: Settings, thresholds: Thresholds, baselines: Mapping[Key, Buckets]
) -> list[str]:
    values = merge(read_file(config)[1], tables_for(thresholds, settings))
    if not settings.store:  # whose URL may hold a password, and so is not written down
        folder = Path(settings.state_dir or "spinwatch-state").expanduser().absolute()
        values["state_dir"] = str(folder)
        settings = replace(settings, state_dir=str(folder))
    _write_atomically(out, f"# Written by spinwatch calibrate.\n{tomli_w.dumps(values)}")
    store = open_store(settings, "command")
    if store is None or not baselines:
        return [str(out)]
    with store.write() as tx:
        # A detector may have learned from these very runs, so what is warm there stays as it is.
        warm = {key for key, buckets in tx.baselines.all().items() if sum(buckets.values()) >= settings.cost.min_runs}
        cold = {key: buckets for key, buckets in baselines.items() if key not in warm}
        tx.baselines.add(cold, keep=settings.limits.max_baselines)
    return [str(out), store.name]


def _write_atomically(path: Path, text: str) -> None:
    """A detector that reloads its settings finds the old file or the new."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror})") from None


def _print(report: Mapping[str, Any], current: Thresholds) -> None:
    console = results()
    by_loops = report["labels"] == "loops"
    counts = [f"{report[key]:,}" for key in ("successes", "failures", "without_outcome")]
    opening = (
        "{} runs are healthy, {} stuck and {} have no label.\n"
        if by_loops
        else "{} runs succeeded, {} failed and {} have no outcome.\n"
    )
    console.print(opening.format(*counts))
    if "loops" in report:
        _print_loops(report["loops"])
    headings = (
        ("healthy runs flagged", "stuck-run tokens saved")
        if by_loops
        else ("successes flagged", "failed-run tokens saved")
    )
    if "chosen" in report:
        choices: Sequence[ThresholdChoice] = report["trade_off"]
        rows = [
            (
                "",
                *headings,
                *(f"{name}.{tuned[0]}" for name, tuned in TUNED_SETTINGS.items()),
            ),
            ("now", *_rates(report["current"]), *_values(current)),
            ("now, critical", *_rates(report["current_critical"]), *_values(None)),
        ]
        for each in choices:
            name = f"budget {each.budget * 100:g}%{' (chosen)' if each is report['chosen'] else ''}"
            rows.append((name, *_rates(each.expected), *_values(each.thresholds)))
        print_rows(console, rows)
        console.print(
            "\nBrackets hold 95% intervals. Each budget's figures come from runs that its choice had not seen."
        )
    console.print(report["message"], soft_wrap=True)


def _print_loops(found: Mapping[str, LoopAccuracy]) -> None:
    console = results()
    names = {"current": "now", "chosen": "chosen, on the same runs"}
    rows = [(names[key], _shown(each.precision), _shown(each.recall)) for key, each in found.items()]
    print_rows(console, [("", "precision", "recall"), *rows])
    if found["current"].too_few:
        console.print(f"Too few loop labels to decide: it takes {MIN_RUNS} stuck and {MIN_RUNS} healthy runs.")
    console.print()


def _rates(found: Performance) -> list[str]:
    return [_shown(found.false_alarms), _shown(found.tokens_saved)]


def _shown(rate: Rate | None) -> str:
    return "-" if rate is None else f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})"


def _values(thresholds: Thresholds | None) -> list[str]:
    return [f"{thresholds[signal]:g}" if thresholds else "-" for signal in TUNED_SETTINGS]
