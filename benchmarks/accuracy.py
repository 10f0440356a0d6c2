"""False alarms against tokens saved, on labelled runs. The method is in docs/accuracy.md.

python -m benchmarks.accuracy FOLDER

FOLDER has, for each source, NAME.otlp.jsonl.gz and NAME.labels.jsonl. Settings come from the usual places.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean, quantiles

from spinwatch import Settings
from spinwatch.analysis.labels import read_labels
from spinwatch.analysis.sweep import TUNED_SETTINGS, Trial, run_trials, thresholds_of
from spinwatch.scan.replay import Replay, sorted_input
from spinwatch.scan.sources import Sources

BUDGET = 0.03
MAX_SOURCE_WEIGHT = 100
STEP_LIMITS = (25, 50)
Alarm = Callable[[Trial], int | None]


@dataclass
class Source:
    name: str
    successes: list[Trial]
    failures: list[Trial]

    def rates(self, alarm: Alarm) -> tuple[float, float, float]:
        """The shares of successes flagged, of failures flagged, and of failed runs' tokens after the alarm."""
        alarms, totals = [alarm(each) for each in self.failures], [each.tokens for each in self.failures]
        cap = quantiles(totals, n=20, method="inclusive")[-1]
        after = [0 if at is None else 1 - at / total for at, total in zip(alarms, totals, strict=True)]
        return (
            fmean(alarm(each) is not None for each in self.successes),
            fmean(at is not None for at in alarms),
            fmean(after, [min(total, cap) for total in totals]),
        )


def load(path: Path, settings: Settings) -> Source:
    name = path.name.partition(".")[0]
    labels = read_labels(path.with_name(f"{name}.labels.jsonl")).outcomes
    with sorted_input(Sources([path], print), settings) as sorter:
        trials, _ = run_trials(sorter, settings)
        for trial, run in zip(trials, Replay(sorter, settings, transcript_chars=1), strict=True):
            trial.alarms |= {
                ("steps", step.number): step.tokens for step in run.transcript if step.number in STEP_LIMITS
            }
    return Source(
        name,
        *(
            [each for each in trials if each.trace_id in labels and labels[each.trace_id].good == ok]
            for ok in (True, False)
        ),
    )


def mean(sources: list[Source], rates: list[tuple[float, ...]]) -> tuple[float, ...]:
    good, failed = (
        [min(len(getattr(each, kind)), MAX_SOURCE_WEIGHT) for each in sources] for kind in ("successes", "failures")
    )
    return tuple(
        fmean(column, weights) for column, weights in zip(zip(*rates, strict=True), (good, failed, failed), strict=True)
    )


def at(thresholds: dict[str, float]) -> Alarm:
    return lambda trial: trial.alarm(thresholds)


def left_out(sources: list[Source]) -> list[tuple[float, ...]]:
    """Each source's rates at the thresholds that are best on the others, within the budget."""
    grid = [
        dict(zip(TUNED_SETTINGS, values, strict=True))
        for values in product(*(tried for _, _, tried in TUNED_SETTINGS.values()))
    ]
    table, found = [[source.rates(at(each)) for source in sources] for each in grid], []
    for index in range(len(sources)):
        others = [mean(sources[:index] + sources[index + 1 :], row[:index] + row[index + 1 :]) for row in table]
        found.append(table[max(range(len(grid)), key=lambda n: (others[n][0] <= BUDGET, others[n][2]))][index])
    return found


def show(name: str, *rates: tuple[float, ...]) -> None:
    print(f"| {name} | {' | '.join(' / '.join(f'{100 * share:.1f}' for share in each) for each in rates)} |")


def main() -> None:
    settings, started = Settings.load(), time.process_time()
    sources = [load(path, settings) for path in sorted(Path(sys.argv[1]).glob("*.otlp.jsonl.gz"))]
    current = thresholds_of(settings)
    print("Per cent: successes flagged / failures flagged / failed runs' tokens after the alarm\n")
    print("| Source | Any finding | Critical | Thresholds chosen without this source |\n|---|---|---|---|")
    columns = [[each.rates(alarm) for each in sources] for alarm in (at(current), lambda trial: trial.critical)]
    columns.append(left_out(sources))
    for source, *rates in zip(sources, *columns, strict=True):
        show(source.name, *rates)
    show("mean", *(mean(sources, column) for column in columns))
    print("\n| Alone | Mean |\n|---|---|")
    for key, value in (*current.items(), *(("steps", limit) for limit in STEP_LIMITS)):
        show(f"{key} at {value:g}", mean(sources, [each.rates(at({key: value})) for each in sources]))
    print(f"\n{time.process_time() - started:.0f} s of CPU")


if __name__ == "__main__":
    main()
