"""Fit the weights of the repetition signal's terms, and say how they do on sources that the fit has not seen.

    python -m benchmarks.fit_weights LABELS_FOLDER [--write]

The folder holds `labels.jsonl`. Each line has `file` (of runs, relative to the folder; each file is one source),
`trace_id`, `label` (stuck, healthy or unclear) and `through` (the position of the last span that the label covers).
If a file `NAME.labels.jsonl` lies beside a file of runs, its successful runs also count, weakly, as healthy.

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
from spinwatch.signals.repetition.level import Level, scale_for
from tests.scenarios import catalogue
from tests.support.judging import read

SETTINGS = Settings()
THRESHOLD = SETTINGS.repetition.warn_after
# A guess at each weight. The fit's penalty pulls towards it, which matters for terms that few real runs have.
START = {
    terms.PLAIN_REPEAT: 1.0,
    terms.SAME_FAILURE: 0.7,
    terms.CYCLE: 0.7,
    terms.REWORDED: 0.8,
    terms.OVERLAP: 0.5,
    terms.NEAR_REPEAT: 0.6,
    terms.SCREEN_RETRY: 0.2,
    terms.SAME_WORDS: 0.3,
    terms.RESTATED_TEXT: 0.8,
    terms.OLD_MESSAGE: 0.8,
    terms.NEWS: -0.7,
}
FITTED = [name for name in START if name != terms.PLAIN_REPEAT]
# How much a row counts, beside a real stuck run: an invented run, and a success that nobody has labelled.
# A row that should be quiet counts more again, since a false alarm is worse than a miss.
INVENTED = 6.0
SUCCESS = 0.3
QUIET = 1.8
INVERSE_PENALTY = 0.1
ROUNDS = 5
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
    labelled: bool = True
    # Whether the verifier signal flags it, whatever the weights.
    flagged_otherwise: bool = False

    def peak(self, chosen: weights.Weights) -> tuple[float, Counter]:
        """The highest level, and each term's sum over the stretch that led to it."""
        level = Level()
        best = 0.0, Counter()
        sums = Counter()
        before_batch = Counter()
        for attempt in self.attempts:
            if attempt.terms is None:
                level.reset()
                sums = Counter()
                before_batch = Counter()
                continue
            parts = {name: value * chosen[name] for name, value in attempt.terms.items()}
            fade = weights.fade_of(parts, attempt.patience)
            if not attempt.in_batch:
                before_batch = Counter({name: value * (1 - fade) for name, value in sums.items()})
            change = weights.change_of(parts)
            unbounded = sum(parts.values())
            if not level.add(change, fade=fade, in_batch=attempt.in_batch):
                continue
            kept = change / unbounded if unbounded else 1.0
            sums = before_batch + Counter({name: value * kept for name, value in attempt.terms.items()})
            if not level.value:
                sums = Counter()
            elif change > 0 and level.value * attempt.scale > best[0]:
                best = level.value * attempt.scale, Counter({name: sums[name] * attempt.scale for name in sums})
        return best

    def is_flagged(self, chosen: weights.Weights) -> bool:
        return self.flagged_otherwise or self.peak(chosen)[0] >= THRESHOLD - 1e-9


def record(spans: list, positions: dict) -> tuple[dict[int, list[Attempt]], dict[int, int]]:
    """By trace: its attempts, and the position of its first verifier finding."""
    attempts = defaultdict(list)

    def note(trace_id, span_id, observation):
        position = positions[trace_id, span_id]
        if observation.repeat is not None:
            features = observation.repeat.features
            scale = scale_for(observation.cost, observation.median)
            patience = terms.patience_for(features, SETTINGS)
            found = terms.terms_of(features, SETTINGS, patience)
            attempts[trace_id].append(Attempt(position, found, features.timing.in_batch, scale, patience))
        elif observation.trend is not None and observation.trend.improved:
            attempts[trace_id].append(Attempt(position, None))

    with sorted_input([Batch(spans)], SETTINGS) as sorter:
        replay = Replay(sorter, SETTINGS)
        replay.engine.context.signals.recorder = note
        findings = [each for run in replay for each in run.findings if each.signal == "verifier"]
    return attempts, {each.trace_id: positions[each.trace_id, each.span_id] for each in reversed(findings)}


def real_examples(folder: Path) -> list[Example]:
    labels = [json.loads(line) for line in (folder / "labels.jsonl").read_text("utf-8").splitlines()]
    examples = []
    for file in sorted({label["file"] for label in labels}):
        path = folder / file
        source = path.name.partition(".")[0]
        spans = read(path).spans
        counts = Counter()
        positions = {}
        for span in spans:
            counts[span.trace_id] += 1
            positions[span.trace_id, span.span_id] = counts[span.trace_id]
        attempts, verifier = record(spans, positions)
        own = {int(label["trace_id"], 16): label for label in labels if label["file"] == file}
        for trace_id, label in own.items():
            if label["label"] != "unclear":
                covered = [each for each in attempts[trace_id] if each.position <= label["through"]]
                otherwise = verifier.get(trace_id, float("inf")) <= label["through"]
                examples.append(Example(source, label["label"] == "stuck", covered, flagged_otherwise=otherwise))
        outcomes = path.with_name(f"{source}.labels.jsonl")
        for trace_id, outcome in read_labels(outcomes).outcomes.items() if outcomes.exists() else ():
            example = Example(source, False, attempts[trace_id], SUCCESS, labelled=False)
            if outcome.good and trace_id not in own and example.peak(START)[0] > THRESHOLD / 2:
                examples.append(example)
    return examples


def invented_examples() -> list[Example]:
    examples = []
    for scenario in catalogue.ALL:
        spans = scenario.spans()
        attempts, _ = record(spans, {(span.trace_id, span.span_id): number for number, span in enumerate(spans, 1)})
        last = scenario.window[1] if scenario.window else len(spans) - 2 * scenario.stuck
        in_order = sorted((each for own in attempts.values() for each in own), key=lambda each: each.position)
        covered = [each for each in in_order if each.position <= last]
        example = Example(scenario.name, scenario.stuck, covered, INVENTED, labelled=False)
        # The others are loops of scores or of cost.
        if not scenario.stuck or example.peak(START)[0] > THRESHOLD / 3:
            examples.append(example)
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
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    arguments = parser.parse_args()
    examples = real_examples(arguments.folder) + invented_examples()
    labelled = [each for each in examples if each.labelled]
    chosen = fit(examples)
    without = {name: fit([each for each in examples if each.source != name]) for name in {e.source for e in labelled}}
    left_out = [(each, each.is_flagged(without[each.source])) for each in labelled]
    print(f"{json.dumps(chosen)}\n\n| Given labels only | Precision | Recall |\n|---|---|---|")
    show("Each source left out of the fit", left_out)
    show("All sources in the fit", [(each, each.is_flagged(chosen)) for each in labelled])
    for source in sorted(without):
        show(f"{source}, left out", [pair for pair in left_out if pair[0].source == source])
    for name in FITTED:
        show(f"Without {name}", [(each, each.is_flagged({**chosen, name: 0.0})) for each in labelled])
    if arguments.write:
        Path(weights.__file__).with_suffix(".json").write_text(json.dumps(chosen, indent=2) + "\n")


if __name__ == "__main__":
    main()
