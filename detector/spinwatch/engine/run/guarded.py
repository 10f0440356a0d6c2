"""The part of a run that is below a guard's open span."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.engine.merged import Merged, UsageCorrection
from spinwatch.engine.run.context import RunContext
from spinwatch.engine.run.findings import Reading
from spinwatch.engine.run.run import Guards, Run
from spinwatch.engine.run.section import Section
from spinwatch.engine.run.transcript import Transcript
from spinwatch.model.findings import Finding
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Ancestor, Evaluation, Step


class Guarded:
    """What one guard knows. The run that a step belongs to judges it, and adds it to the guard's `section`.

    What belongs to no run, such as the scores of an agent that makes no spans, goes to a stand-in that nobody counts.
    """

    def __init__(self, span: Step, ancestors: Sequence[Ancestor], context: RunContext, transcript: Transcript) -> None:
        self.span = span
        self.section = Section(transcript, start=span.start, task_type=span.identity.task_type)
        # The run of its latest step, if there was one.
        self.run: Run | None = None
        # The spans around the guard, and those around its latest step.
        self.above = [each.span_id for each in ancestors]
        self.around_latest_step: Sequence[Ancestor] = ()
        self._stand_in = Run(span, context.apart(), self.section)
        self._stand_in.name_after(span, ancestors)

    def before_step(self, step: Step, ancestors: Sequence[Ancestor]) -> None:
        """A run adds no evaluation to the section until an agent has worked there."""
        self.around_latest_step = ancestors
        if self.section.latest_agent is None:
            self._stand_in.catch_up(ancestors, until=step.start)

    def after_step(self, step: Step, run: Run) -> None:
        self.run = run
        for evaluation in step.evaluations:
            self.evaluate(evaluation)

    def add_without_run(self, merged: Merged, outer_guards: Guards) -> None:
        self._stand_in.add(merged, outer_guards)

    def is_about(self, evaluation: Evaluation) -> bool:
        if evaluation.trace_id != self.span.trace_id:
            return False
        return evaluation.span_id in (0, *self.above) or evaluation.span_id in self.section.spans

    def evaluate(self, evaluation: Evaluation) -> None:
        """Take in an evaluation, unless a run has added it to the section."""
        if self.is_about(evaluation):
            self._stand_in.evaluate(evaluation)

    def correct_usage(self, correction: UsageCorrection) -> None:
        """Every guard hears of every correction."""
        if correction.span_id in self.section.spans:
            self.section.tokens.correct(correction)

    def catch_up(self, ancestors: Sequence[Ancestor]) -> None:
        """Take in the evaluations on these open spans that no run has added to the section."""
        stand_in_counts = self._named is self._stand_in or self._stand_in.severity is not None
        if stand_in_counts or any(each.evaluations for each in ancestors):
            self._stand_in.catch_up(ancestors)

    @property
    def task_type(self) -> str:
        return self._named.task_type

    def findings(self) -> tuple[Finding, ...]:
        """Those that hold for the steps below the guard."""
        readings = self._readings()
        return (self.run or self._stand_in).findings_from(readings).current if readings else ()

    def record(self) -> RunRecord:
        """The steps below the guard, and the findings that hold for them."""
        record = (self.run or self._stand_in).record_within(self.section, self._readings())
        return replace(record, task_type=self.task_type)

    @property
    def _named(self) -> Run:
        """A guard that declares another task type than its run's is held to that type's cost."""
        if self.run is None or self.section.task_type not in (None, self.run.task_type):
            return self._stand_in
        return self.run

    def _readings(self) -> list[Reading]:
        """Those with evidence. Of several agents' for one signal the last counts, so the gravest go last."""
        readings = [*self.section.readings(), *self._stand_in.readings_of_lead(), *self._named.readings_of_whole()]
        holding = [each for each in readings if each.evidence is not None]
        return sorted(holding, key=lambda each: bool(each.evidence and each.evidence.prolonged))
