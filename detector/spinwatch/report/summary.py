"""Which signals could work on some telemetry, and why the others could not."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from spinwatch.dialects.remedies import remedy
from spinwatch.engine.counters import Counters
from spinwatch.engine.report import RunReport
from spinwatch.text.basics import plural


class Ability(Struct, frozen=True):
    """Whether one signal, or the gate, could work."""

    name: str
    # "yes", "partly" or "no".
    works: str
    why: str


class Summary:
    """Totals over the runs of a scan."""

    def __init__(self) -> None:
        self.runs = 0
        self.tokens = 0
        self.wasted_tokens = 0
        self.estimated_tokens = 0
        self.flagged: Counter[str] = Counter()
        self.decisions: Counter[str] = Counter()
        self._lacking: Counter[str] = Counter()
        self._min_runs = 0

    def add(self, run: RunReport) -> None:
        self.runs += 1
        self.tokens += run.tokens.total
        self.wasted_tokens += run.wasted_tokens
        self.estimated_tokens += run.tokens.estimated
        self.decisions[run.decision.reason] += 1
        self._min_runs = run.settings.cost.min_runs
        if run.peak_severity:
            self.flagged[run.peak_severity] += 1
        lacks = {
            "content": run.blind.get("no_content", 0) * 2 > run.tool_calls,
            "tokens": not run.tokens.total,
            "median": not run.median,
            "scores": not run.evaluations,
            "root": not (run.finished or run.root_id),
        }
        self._lacking.update(name for name, lacking in lacks.items() if lacking)

    def abilities(self, counters: Counters) -> list[Ability]:
        lacking = self._lacking
        no_content = remedy("no_content", counters.blind_dialect)
        warming = (
            f"the baseline was warming up (a median needs {self._min_runs} finished runs), so only the cap applied"
        )
        cost = (
            ("tokens", remedy("no_tokens")) if lacking["tokens"] >= max(lacking["median"], 1) else ("median", warming)
        )
        by_cost = self._ability("cost", lacking[cost[0]], cost[1])
        if cost[0] == "median" and by_cost.works == "no":
            by_cost = Ability("cost", "partly", warming)
        unjudged = self.decisions["not_evaluated"] + self.decisions["not_independent"]
        return [
            self._ability("repetition", lacking["content"], f"no content: {no_content}"),
            by_cost,
            self._ability(
                "verifier", lacking["scores"], "no scores; record them with spinwatch.record_evaluation(...)"
            ),
            self._ability("gate", unjudged, "no verdict from an independent evaluator; see docs/gate.md"),
        ]

    def notes(self, counters: Counters) -> list[str]:
        notes = [remedy("dropped_attributes")] if counters.blind["dropped_attributes"] else []
        if self.estimated_tokens:
            notes.append(f"{plural(self.estimated_tokens, 'token')} of the total are estimated")
        if self._lacking["root"]:
            notes.append(
                f"{plural(self._lacking['root'], 'run')} had no root span: unfinished, cut off or sampled away"
            )
        if unmatched := counters.drops["unmatched_evaluation"]:
            notes.append(f"{plural(unmatched, 'evaluation')} named no run in the input")
        return notes

    def _ability(self, name: str, lacking: int, why: str) -> Ability:
        if not lacking:
            return Ability(name, "yes", "")
        if lacking == self.runs:
            return Ability(name, "no", why)
        return Ability(name, "partly", f"in {lacking:,} of {plural(self.runs, 'run')}, {why}")
