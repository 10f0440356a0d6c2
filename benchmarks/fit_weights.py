"""Fit the weights of the repetition signal's terms, and say how they do on sources that the fit has not seen.

    python -m benchmarks.fit_weights LABELS_FOLDER... [--write]

Each folder holds `labels.jsonl`. A line has `file` (of runs, relative to the folder; each file is one source),
`trace_id`, `label` (stuck, healthy or unclear) and `through` (the position of the last span that the label covers).
If a file `NAME.labels.jsonl` lies beside a file of runs, its successful runs also count, weakly, as healthy. So do the
first few seeds of the generated kinds in `tests/scenarios/generated/`. No other test scenario is in the fit.

A run is flagged when its level reaches the warning threshold, and the level is a weighted sum of terms over a stretch
of attempts. So each run gives one row, the sums over the stretch where its level peaks, and a logistic regression
moves the weights from `START`. That may move the peaks, so it is done a few times.
"""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from spinwatch import Settings
from spinwatch.analysis.intervals import wilson
from spinwatch.analysis.labels import read_labels
from spinwatch.formats.batch import Batch
from spinwatch.scan.replay import Replay, sorted_input
from spinwatch.signals.repetition import terms, weights
from spinwatch.signals.repetition.level import Level, fade_of, scale_for
from tests.scenarios.generated.kinds import KINDS, MISSED
from tests.support.judging import read

SETTINGS = Settings()
THRESHOLD = SETTINGS.repetition.warn_after
# A guess at each weight. The fit's penalty pulls towards it, which matters for terms that few real runs have.
START = {
    terms.PLAIN_REPEAT: 1.0,
    terms.SAME_FAILURE: 0.7,
    terms.CYCLE: 0.7,
    terms.SCREEN_CYCLE: 0.7,
    terms.REWORDED: 0.8,
    terms.FRUITLESS: 0.7,
    terms.OVERLAP: 0.5,
    terms.SCREEN_RETRY: 0.3,
    terms.SAME_ARGUMENTS: 0.3,
    terms.SAME_WORDS: 0.3,
    terms.SAME_REASONING: 0.8,
    terms.RESTATED_TEXT: 0.8,
    terms.OLD_MESSAGE: 1.0,
    terms.NEWS: -0.7,
}
FITTED = [name for name in START if name != terms.PLAIN_REPEAT]
# How much a row counts, beside a real stuck run: a generated run, and a success that nobody has labelled.
# A row that should be quiet counts more again, since a false alarm is worse than a miss.
GENERATED = 1.5
SUCCESS = 0.3
QUIET = 1.5
SEEDS = 4
INVERSE_PENALTY = 0.1
ROUNDS = 4
# The starting level is multiplied by this, so that the penalty leaves its coefficient alone.
_UNPENALISED = 100


@dataclass
class Attempt:
    """One attempt's terms. None stands for a better score, which resets the level."""

    position: int
    terms: dict[str, float] | None
    in_batch: bool = False
    scale: float = 1.0
    patience: float = 1.0


@dataclass
class Example:
    """A run as the repetition signal saw it, up to the last span that its label covers."""

    source: str
    stuck: bool
    attempts: list[Attempt] = field(default_factory=list)
    importance: float = 1.0
    # The folder of its label, if it has one.
    folder: str | None = None
    # Whether scores or an obstacle flag it, whatever the weights.
    flagged_otherwise: bool = False

    def peak(self, chosen: weights.Weights) -> tuple[float, Counter]:
        """The highest level, and each term's sum over the stretch that led to it."""
        level = Level()
        # Each attempt since the level was zero: its terms, the share of them that counted, and the fading before it.
        stretch = []
        highest, at_peak, scale = 0.0, [], 1.0
        for attempt in self.attempts:
            if attempt.terms is None:
                level.scale(0)
                continue
            change = weights.change_of(attempt.terms, chosen)
            stretch = stretch if level.value else []
            if not level.add(change, attempt.patience, in_batch=attempt.in_batch) or not level.value:
                continue
            fade = stretch.pop()[2] if attempt.in_batch and stretch else fade_of(change, attempt.patience)
            unbounded = sum(value * chosen[name] for name, value in attempt.terms.items())
            stretch.append((attempt.terms, change / unbounded if unbounded else 1.0, fade))
            if change > 0 and level.value * attempt.scale > highest:
                highest, at_peak, scale = level.value * attempt.scale, stretch[-200:], attempt.scale
        sums = Counter()
        for found, counted, fade in reversed(at_peak):
            for name, value in found.items():
                sums[name] += value * counted * scale
            scale *= 1 - fade
        return highest, sums

    def is_flagged(self, chosen: weights.Weights) -> bool:
        return self.flagged_otherwise or self.peak(chosen)[0] >= THRESHOLD - 1e-9


def record(spans: list, positions: dict) -> tuple[dict[int, list[Attempt]], dict[int, int]]:
    """By trace: its attempts, and the position of its first finding that no weight bears on."""
    attempts = defaultdict(list)

    def note(trace_id, span_id, observation):
        position = positions[trace_id, span_id]
        if isinstance(repeat := observation.repeat, weights.Attempt):
            found = {name: value for name, value in repeat.terms.items() if value}
            scale = scale_for(observation.cost, observation.median)
            attempts[trace_id].append(Attempt(position, found, repeat.features.timing.in_batch, scale, repeat.patience))
        elif observation.trend is not None and observation.trend.improved:
            attempts[trace_id].append(Attempt(position, None))

    with sorted_input([Batch(spans)], SETTINGS) as sorter:
        replay = Replay(sorter, SETTINGS)
        replay.engine.context.signals.recorder = note
        # With only plain repeats weighed, no finding of the level hides one of an obstacle.
        replay.engine.context.signals.weights = dict.fromkeys(START, 0.0) | {terms.PLAIN_REPEAT: 1e-3, terms.NEWS: -1}
        findings = [each for run in replay for each in run.findings if each.signal != "cost"]
    return attempts, {each.trace_id: positions[each.trace_id, each.span_id] for each in reversed(findings)}


def real_examples(*folders: Path) -> list[Example]:
    labels = defaultdict(dict)
    for folder in folders:
        for label in map(json.loads, (folder / "labels.jsonl").read_text("utf-8").splitlines()):
            labels[(folder / label["file"]).resolve()][int(label["trace_id"], 16)] = label | {"folder": folder.name}
    return [example for path in sorted(labels) for example in examples_in(path, labels[path])]


def examples_in(path: Path, labels: dict[int, dict]) -> list[Example]:
    source = path.name.partition(".")[0]
    spans = read(path).spans
    counts = Counter()
    positions = {}
    for span in spans:
        counts[span.trace_id] += 1
        positions[span.trace_id, span.span_id] = counts[span.trace_id]
    attempts, alarms = record(spans, positions)
    examples = []
    for trace_id, label in labels.items():
        if label["label"] != "unclear":
            covered = [each for each in attempts[trace_id] if each.position <= label["through"]]
            otherwise = alarms.get(trace_id, float("inf")) <= label["through"]
            examples.append(Example(source, label["label"] == "stuck", covered, 1.0, label["folder"], otherwise))
    outcomes = path.with_name(f"{source}.labels.jsonl")
    for trace_id, outcome in read_labels(outcomes).outcomes.items() if outcomes.exists() else ():
        example = Example(source, False, attempts[trace_id], SUCCESS, flagged_otherwise=trace_id in alarms)
        if outcome.good and trace_id not in labels and example.peak(START)[0] > THRESHOLD / 2:
            examples.append(example)
    return examples


def generated_examples() -> list[Example]:
    examples = []
    for kind in KINDS:
        # The attempts of several agents, or the cost of several runs, make no one level.
        if kind.name in MISSED or any(word in kind.name for word in ("agent", "schedule", "history", "task_type")):
            continue
        for seed in range(SEEDS):
            spans = kind.play(seed).spans
            attempts, alarms = record(spans, {(span.trace_id, span.span_id): at for at, span in enumerate(spans)})
            in_order = sorted((each for own in attempts.values() for each in own), key=lambda each: each.position)
            examples.append(Example("generated", kind.stuck, in_order, GENERATED, flagged_otherwise=bool(alarms)))
    return examples


def fit(examples: list[Example]) -> dict[str, float]:
    examples = [each for each in examples if not each.flagged_otherwise]
    importance = [each.importance * (1 if each.stuck else QUIET) for each in examples]
    chosen = dict(START)
    for _ in range(ROUNDS):
        rows = [_row(*each.peak(chosen)) for each in examples]
        model = LogisticRegression(C=INVERSE_PENALTY, fit_intercept=False, solver="newton-cholesky")
        slope, *corrections = model.fit(np.array(rows), [each.stuck for each in examples], importance).coef_[0]
        for name, correction in zip(FITTED, corrections, strict=True):
            # Going half the way keeps the peaks from swinging.
            chosen[name] = (chosen[name] + START[name] + correction / (slope * _UNPENALISED)) / 2
    return {name: round(float(weight), 2) for name, weight in chosen.items()}


def _row(level: float, sums: Counter) -> list[float]:
    """The margin under the starting weights, and the sums. A long loop counts no more than a clear one."""
    margin = sum(value * START[name] for name, value in sums.items()) - THRESHOLD
    damping = max(level / (2 * THRESHOLD), 1)
    return [value / damping for value in (_UNPENALISED * margin, *(sums[name] for name in FITTED))]


def show(name: str, judged: list[tuple[Example, bool]]) -> None:
    caught = sum(example.stuck and flagged for example, flagged in judged)
    cells = []
    for count in (sum(flagged for _, flagged in judged), sum(example.stuck for example, _ in judged)):
        low, high = wilson(caught, max(count, 1))
        cells.append(f"{caught} of {count}: {100 * caught / max(count, 1):.0f} ({100 * low:.0f} to {100 * high:.0f})")
    print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    arguments = parser.parse_args()
    examples = real_examples(*arguments.folders) + generated_examples()
    labelled = [each for each in examples if each.folder]
    chosen = fit(examples)
    without = {name: fit([each for each in examples if each.source != name]) for name in {e.source for e in labelled}}
    left_out = [(each, each.is_flagged(without[each.source])) for each in labelled]
    print(f"{json.dumps(chosen)}\n\n| Given labels only | Precision | Recall |\n|---|---|---|")
    show("Each source left out of the fit", left_out)
    show("All sources in the fit", [(each, each.is_flagged(chosen)) for each in labelled])
    for folder in arguments.folders:
        show(f"{folder.name}, each source left out", [pair for pair in left_out if pair[0].folder == folder.name])
    for source in sorted(without):
        show(f"{source}, left out", [pair for pair in left_out if pair[0].source == source])
    for name in FITTED:
        show(f"Without {name}", [(each, each.is_flagged({**chosen, name: 0.0})) for each in labelled])
    if arguments.write:
        Path(weights.__file__).with_suffix(".json").write_text(json.dumps(chosen, indent=2) + "\n")


if __name__ == "__main__":
    main()
