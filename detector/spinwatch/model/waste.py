"""Where a run's tokens went, as rows that can be added up over any number of runs.

A symptom is what runs are stuck on: a signal and its tool or evaluation, in one task type. Its id is the fingerprint.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import astuple

from spinwatch.model.events import LAST_SECOND
from spinwatch.model.findings import Finding
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Usage

HOUR = 3_600
DAY = 24 * HOUR


class Symptom(Struct, frozen=True):
    """What runs are stuck on. With no fingerprint, it stands for all the tokens of a service, wasted or not."""

    service: str
    task_type: str = ""
    fingerprint: str = ""
    signal: str = ""
    # The tool or the evaluation.
    subject: str = ""

    @property
    def is_about_cost(self) -> bool:
        return self.signal == "cost"


class Tally(Struct, frozen=True, kw_only=True):
    """What some runs spent on one symptom, with one model, in one hour or day."""

    start: int
    symptom: Symptom
    model: str
    # For pricing. As a share of a run's usage it is rounded, unlike `tokens`.
    usage: Usage
    # A run that used several models adds these to the tally of its first only.
    runs: int = 0
    flagged: int = 0
    tokens: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            start=self.start,
            symptom=self.symptom,
            model=self.model,
            usage=self.usage + other.usage,
            runs=self.runs + other.runs,
            flagged=self.flagged + other.flagged,
            tokens=self.tokens + other.tokens,
        )


def tallies_of(run: RunRecord) -> list[Tally]:
    """All of a run's tokens, and those of each of its symptoms, in the hour of its last step."""
    tallies = _tallies(run, Symptom(run.service), run.tokens.total)
    for symptom, tokens in waste_by_symptom(run).items():
        tallies += _tallies(run, symptom, tokens)
    return tallies


def waste_by_symptom(run: RunRecord) -> dict[Symptom, int]:
    """Share out a run's tokens without progress, so that each counts once. A symptom may get none.

    Where findings overlap, the tokens go to the one that began first. A finding about cost gets only what no other
    explains, since it does not say where the run is stuck.
    """
    findings = [*(episode.last for episode in run.episodes), *run.active] or list(run.findings)
    findings.sort(key=lambda finding: (finding.signal == "cost", finding.evidence.since_tokens))
    # A finding's evidence may have moved on to another tool since it was raised and given its fingerprint.
    named = {finding.fingerprint: finding for finding in (*findings, *run.findings)}
    waste = dict.fromkeys(named, 0)
    for finding, tokens in zip(findings, _apportion(run.totals.wasted_tokens, _own_tokens(findings)), strict=True):
        waste[finding.fingerprint] += tokens
    return {
        Symptom(run.service, run.task_type, fingerprint, finding.signal, finding.evidence.subject): waste[fingerprint]
        for fingerprint, finding in named.items()
    }


def usage_by_model(run: RunRecord, tokens: int) -> dict[str, Usage]:
    """Some of a run's tokens, taken evenly from all that it used."""
    by_model = run.totals.by_model or {"": Usage(run.tokens.input, run.tokens.output)}
    share = tokens / run.tokens.total if run.tokens.total else 0
    return {model: Usage(*(round(count * share) for count in astuple(usage))) for model, usage in by_model.items()}


def start_of(time: float, seconds: int) -> int:
    """The start of the hour or the UTC day that holds a time. A span's clock can say anything."""
    return int(min(max(time, 0), LAST_SECOND) // seconds * seconds)


def _tallies(run: RunRecord, symptom: Symptom, tokens: int) -> list[Tally]:
    start = start_of(run.end, HOUR)
    (model, usage), *others = usage_by_model(run, tokens).items()
    flagged = int(bool(run.findings))
    first = Tally(start=start, symptom=symptom, model=model, usage=usage, runs=1, flagged=flagged, tokens=tokens)
    return [first, *(Tally(start=start, symptom=symptom, model=model, usage=usage) for model, usage in others)]


def _own_tokens(findings: Sequence[Finding]) -> list[int]:
    """For each finding, the tokens that were spent under it and under none that is listed before it."""
    stretches = [(each.evidence.since_tokens, each.evidence.since_tokens + each.wasted_tokens) for each in findings]
    own = [0] * len(findings)
    for low, high in pairwise(sorted({edge for stretch in stretches for edge in stretch})):
        for index, (start, end) in enumerate(stretches):
            if start <= low and high <= end:
                own[index] += high - low
                break
    return own


def _apportion(total: int, weights: Sequence[int]) -> Iterable[int]:
    """Whole parts that add up to `total`. The weights may not: a record keeps only so many findings."""
    if not any(weights):
        weights = [1] * len(weights)
    whole = sum(weights)
    edges = (total * so_far // whole for so_far in accumulate(weights))
    return (high - low for low, high in pairwise((0, *edges)))
