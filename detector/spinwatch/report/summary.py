"""What the runs of a scan add up to, which signals could work on them, and why the others could not."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.analysis.job_sizes import JobSizes
from spinwatch.dialects.remedies import remedy
from spinwatch.engine.publishing import Counters
from spinwatch.model.runs import RunRecord
from spinwatch.model.waste import HOUR, Symptom, Tally, tallies_of
from spinwatch.report.overview import Overview, Window
from spinwatch.settings import Settings
from spinwatch.text.basics import plural

_MAX_TALLIES = 100_000


class Coverage(Struct, frozen=True):
    """Whether one signal, or the gate, could work."""

    name: str
    # "yes", "partly" or "no".
    works: str
    why: str


class Summary:
    """Totals over the runs of a scan."""

    def __init__(self, settings: Settings) -> None:
        self.runs = 0
        self.estimated_tokens = 0
        self.prices = settings.prices
        self.flagged: Counter[str] = Counter()
        self.decisions: Counter[str] = Counter()
        self._tallies: dict[tuple[int, Symptom, str], Tally] = {}
        self._lacking: Counter[str] = Counter()
        self._min_runs = settings.cost.min_runs
        self._sizes = JobSizes(settings)
        # The runs in which repetition could not be seen, by blind spot.
        self._unseen: Counter[str] = Counter()

    @property
    def unseen_runs(self) -> int:
        return self._unseen.total()

    def add(self, run: RunRecord) -> None:
        self.runs += 1
        self.estimated_tokens += run.tokens.estimated
        for tally in tallies_of(run):
            self._add_tally(tally)
        self._sizes.add(run)
        self.decisions[run.decision.reason] += 1
        if run.peak_severity:
            self.flagged[run.peak_severity] += 1
        lacks = {
            "tokens": not run.tokens.total,
            "median": not run.median,
            "scores": not run.totals.evaluations,
            "root": not (run.finished or run.root_id),
        }
        if reason := _why_unseen(run):
            self._unseen[reason] += 1
        self._lacking.update(name for name, lacking in lacks.items() if lacking)

    def overview(self) -> Overview:
        window = Window.around([start for start, _, _ in self._tallies], HOUR)
        return Overview.of(self._tallies.values(), window, self.prices)

    def coverage(self, counters: Counters) -> list[Coverage]:
        lacking = self._lacking
        unseen = "; ".join(remedy(reason, counters.blind_dialect) for reason, _ in self._unseen.most_common(1))
        unjudged = self.decisions["not_evaluated"] + self.decisions["not_independent"]
        return [
            self._coverage("repetition", self.unseen_runs, unseen),
            self._cost_coverage(),
            self._coverage(
                "verifier", lacking["scores"], "no scores; record them with spinwatch.record_evaluation(...)"
            ),
            self._coverage("gate", unjudged, "no verdict from an independent evaluator; see docs/gate.md"),
        ]

    def notes(self, counters: Counters) -> list[str]:
        notes = [remedy("dropped_attributes")] if counters.blind["dropped_attributes"] else []
        if counters.blind["unknown_dialect"] and not self._unseen["unknown_dialect"]:
            notes.append(remedy("unknown_dialect"))
        notes += (remedy(reason, counters.blind_dialect) for reason, _ in self._unseen.most_common()[1:])
        notes += self._sizes.notes()
        if self.estimated_tokens:
            notes.append(f"{plural(self.estimated_tokens, 'token')} of the total are estimated")
        if self._lacking["root"]:
            notes.append(
                f"{plural(self._lacking['root'], 'run')} had no root span: unfinished, cut off or sampled away"
            )
        if unmatched := counters.drops["unmatched_evaluation"]:
            notes.append(f"{plural(unmatched, 'evaluation')} named no run in the input")
        return notes

    def _add_tally(self, tally: Tally) -> None:
        if len(self._tallies) >= _MAX_TALLIES and (tally.start, tally.symptom, tally.model) not in self._tallies:
            # It loses its name, and still counts.
            tally = replace(tally, symptom=Symptom("", fingerprint=tally.symptom.fingerprint and "other"))
        key = tally.start, tally.symptom, tally.model
        self._tallies[key] = self._tallies[key] + tally if key in self._tallies else tally

    def _cost_coverage(self) -> Coverage:
        lacking = self._lacking
        if lacking["tokens"] >= max(lacking["median"], 1):
            return self._coverage("cost", lacking["tokens"], remedy("no_tokens"))
        warming = f"the baseline was warming up (a median needs {self._min_runs} clean runs), so the limits were wide"
        coverage = self._coverage("cost", lacking["median"], warming)
        return Coverage("cost", "partly", warming) if coverage.works == "no" else coverage

    def _coverage(self, name: str, lacking: int, why: str) -> Coverage:
        if not lacking:
            return Coverage(name, "yes", "")
        if lacking == self.runs:
            return Coverage(name, "no", why)
        return Coverage(name, "partly", f"in {lacking:,} of {plural(self.runs, 'run')}, {why}")


def _why_unseen(run: RunRecord) -> str | None:
    """The blind spot that kept repetition from seeing most of a run."""
    blind = run.blind
    if any(finding.signal == "repetition" for finding in run.findings):
        return None
    if blind.get("no_content", 0) * 2 > run.totals.tool_calls:
        return "no_content"
    if "no_tool_results" in blind:
        return "no_tool_results"
    if run.totals.steps:
        return None
    return next((reason for reason in ("unknown_dialect", "no_steps") if reason in blind), None)
