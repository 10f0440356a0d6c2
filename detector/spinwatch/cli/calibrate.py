"""`spinwatch calibrate`"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import tomli_w
import typer

from spinwatch.analysis.labels import read_labels
from spinwatch.analysis.sweep import KNOBS, Thresholds, run_trials, tables_for, thresholds_of
from spinwatch.cli.common import AsJson, Config, Inputs, load_settings, print_json, read_inputs, results, say
from spinwatch.engine.baselines import Buckets, Key
from spinwatch.errors import UserError
from spinwatch.report.terminal import print_rows
from spinwatch.settings import Settings
from spinwatch.settings.sources import merge, read_file
from spinwatch.storage.stores import FileStore, write_atomically
from spinwatch.text.basics import plural

if TYPE_CHECKING:
    from spinwatch.analysis.calibration import Choice, Performance

_BUDGETS = (0.01, 0.02, 0.05, 0.1)


def calibrate(
    files: Inputs,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="CSV or JSON Lines with trace_id, outcome and, optionally, task_id."),
    ] = None,
    budget: Annotated[float, typer.Option(metavar="PERCENT", help="Successful runs that may be flagged.")] = 3.0,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The settings file to write.")] = Path(
        "spinwatch.calibrated.toml"
    ),
    state_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the baselines go. Default: the setting, or spinwatch-state."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the settings file if it exists.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Choose thresholds from your own runs and their outcomes, and write settings and warm baselines.

    Without --labels, outcomes are the independent verdicts in the traces.
    """
    if not 0 < budget < 100:
        raise UserError(f"--budget is a percentage above 0 and below 100; got {budget:g}")
    if out.exists() and not force:
        raise UserError(f"{out}: exists; add --force to replace it, or choose another with --out")
    settings = load_settings(config, state_dir=state_dir)
    known = read_labels(*labels or ())
    share = budget / 100
    with read_inputs(files, settings) as (sorter, bar):
        task = bar.add_task("trying thresholds", total=None)
        trials, baselines = run_trials(sorter, settings, lambda: bar.advance(task))
    from spinwatch.analysis import calibration  # noqa: PLC0415 - loads scikit-learn

    runs = []
    for trial in trials:
        label = known.get(trial.trace_id)
        succeeded = label.succeeded if label else None
        if not labels:
            succeeded = trial.succeeded
        if succeeded is not None:
            group = (label.task_id if label else None) or trial.conversation or str(trial.trace_id)
            runs.append(calibration.Labelled(trial, succeeded, group))
    successes = sum(each.succeeded for each in runs)
    counts = {"successes": successes, "failures": len(runs) - successes, "without_outcome": len(trials) - len(runs)}
    report: dict[str, Any] = {**counts, "written": []}
    if known and not runs:
        raise UserError("no label's trace_id names a run in the input")
    if unmatched := len(known.keys() - {each.trace_id for each in trials}):
        say(f"{plural(unmatched, 'label')} named no run in the input")
    if not calibration.is_enough(runs, share):
        report["message"] = (
            f"Too few runs, so nothing was changed. A budget of {budget:g}% needs {calibration.min_successes(share)} "
            f"successes and {calibration.MIN_FAILURES} failures, each from {calibration.FOLDS} tasks or more."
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
            report["written"] = written = _write(out, config, settings, thresholds, baselines)
            report["message"] = (
                f"Wrote {' and '.join(written)}. To use them, set SPINWATCH_CONFIG={out}. scan also needs --state-dir."
            )
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        _print(report, thresholds_of(settings))


def _write(
    out: Path, config: Path | None, settings: Settings, thresholds: Thresholds, baselines: Mapping[Key, Buckets]
) -> list[str]:
    folder = Path(settings.state_dir or "spinwatch-state").expanduser().absolute()
    values = merge(read_file(config)[1], {"state_dir": str(folder), **tables_for(thresholds, settings)})
    try:
        write_atomically(out, f"# Written by spinwatch calibrate.\n{tomli_w.dumps(values)}".encode())
    except OSError as error:
        raise UserError(f"{out}: cannot be written ({error.strerror})") from None
    store = FileStore(folder, settings.limits.max_baselines)
    # A detector may have learned from these very runs, so what is warm there stays as it is.
    warm = {key for key, buckets in store.exchange({}).items() if sum(buckets.values()) >= settings.cost.min_runs}
    store.exchange({key: buckets for key, buckets in baselines.items() if key not in warm})
    return [str(out), str(store.path)] if store.path.exists() else [str(out)]


def _print(report: Mapping[str, Any], current: Thresholds) -> None:
    console = results()
    outcomes = f"{report['successes']:,} runs succeeded, {report['failures']:,} failed"
    console.print(f"{outcomes} and {report['without_outcome']:,} have no outcome.\n")
    if "chosen" in report:
        choices: Sequence[Choice] = report["trade_off"]
        rows = [
            (
                "",
                "successes flagged",
                "failed-run tokens saved",
                *(f"{name}.{knob[0]}" for name, knob in KNOBS.items()),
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


def _rates(found: Performance) -> list[str]:
    return [
        f"{each.value:.1%} ({each.low:.1%} to {each.high:.1%})" for each in (found.false_alarms, found.tokens_saved)
    ]


def _values(thresholds: Thresholds | None) -> list[str]:
    return [f"{thresholds[signal]:g}" if thresholds else "-" for signal in KNOBS]
