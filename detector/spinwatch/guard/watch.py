"""What one guard knows. It lives on the worker's thread."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.engine.engine import Engine
from spinwatch.engine.history import Scored
from spinwatch.gate.families import families
from spinwatch.gate.verdicts import independence
from spinwatch.guard.attempts import Attempts, Round
from spinwatch.guard.handoff import Attempt, Handoff, Review, as_data
from spinwatch.model import events
from spinwatch.model.findings import Finding
from spinwatch.model.spans import trace_hex
from spinwatch.model.steps import Ancestor, Evaluation, Step
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import clip, plural

_BLIND_CHECKS = 3
_BLIND = (
    "a guard has seen no step or evaluation, so only its time limit works; instrument the agent, and carry the "
    "trace context into threads (contextvars.copy_context().run)"
)
_NO_VERDICT = "no evaluation gave a verdict, so no work could pass; give record_evaluation a pass_mark, or passed="


class Watch:
    """An engine of its own for the spans below the guard's, so that guards in one trace do not mix."""

    def __init__(self, detector: Detector, span: Step, ancestors: Sequence[Ancestor]) -> None:
        self.attempts = Attempts(detector.settings.verifier)
        self._detector, self._span = detector, span
        self._checks = 0
        self._enclosing = {0, *(each.span_id for each in ancestors)}
        self._engine = Engine(
            detector.settings,
            lambda _: None,
            lambda: 0.0,
            similarity=detector.engine.similarity,
            trail_for=lambda _: self.attempts,
            baselines=detector.engine.baselines,
        )
        self.run = self._engine.begin(span)
        self.run.names.learn(span, ancestors)

    def add(self, step: Step, ancestors: Sequence[Ancestor]) -> None:
        self._engine.add(step, self._since_start(ancestors))

    def evaluate(self, evaluation: Evaluation) -> None:
        ours = evaluation.span_id in self._enclosing or evaluation.span_id in self.run.case.spans
        if ours and evaluation.trace_id == self.run.trace_id:
            self._engine.evaluate(evaluation)

    def catch_up(self, ancestors: Sequence[Ancestor]) -> None:
        self._engine.catch_up(self.run.trace_id, self._since_start(ancestors))
        self.attempts.asked = True
        self._checks += 1
        if self._checks == _BLIND_CHECKS and not (self.run.steps or self.run.evaluations):
            self._detector.errors.once("blind guard", _BLIND)
        for note in self._notes():
            self._detector.errors.once(note, note)

    @property
    def passed(self) -> bool:
        """Whether the last round passed, no evaluator still objects, and no work has followed."""
        rounds = self.attempts.rounds
        if not (rounds and rounds[-1].passed) or any(each.passed is False for each in self.attempts.latest.values()):
            return False
        return all(self.run.case.is_current(each.evaluation) for each in rounds[-1].scores)

    @property
    def findings(self) -> list[Finding]:
        """Those that hold now, the most severe first."""
        return sorted((each.current for each in self.run.findings.active.values()), key=lambda each: each.severity)

    def hand_off(self, reason: str, explanation: str, task: str | None, account: str | None, seconds: float) -> Handoff:
        """Make the handoff, and emit its event."""
        run, ledger, record = self.run, self.run.ledger, self.attempts
        rounds, count = record.shown()
        task, account = task or record.task, account or self._last_remark(rounds)
        cut = record.clipped + sum(len(text or "") > record.max_chars for text in (task, account))
        left_out = (
            count > len(rounds) and f"{plural(count - len(rounds), 'attempt')} from the middle of the run",
            record.omitted and not record.rounds and f"{plural(record.omitted, 'step')} more, not counted as attempts",
            cut and f"the end of {plural(cut, 'text')} longer than {record.max_chars:,} characters",
            run.blind["no_content"] and "content that the instrumentation did not record",
        )
        undecided = record.latest and all(each.passed is None for each in record.latest.values())
        handoff = Handoff(
            trace_id=trace_hex(run.trace_id),
            task_type=run.names.task_type,
            reason=reason,
            explanation=explanation,
            task=task and clip(task, record.max_chars),
            attempts=tuple(map(self._attempt, rounds)),
            best=self._attempt(max(reversed(rounds), key=lambda each: each.merit)) if record.rounds else None,
            last=self._attempt(rounds[-1]) if rounds else None,
            cost={
                "tokens": ledger.tokens,
                "input_tokens": ledger.input,
                "output_tokens": ledger.output,
                "estimated_tokens": ledger.estimated,
                "model_calls": ledger.calls,
                "tool_calls": run.tool_calls,
                "seconds": round(seconds, 1),
            },
            findings=tuple(each.to_dict() for each in (*(last for _, last in run.findings.episodes), *self.findings)),
            account=account and clip(account, record.max_chars),
            notes=self._notes() + ((_NO_VERDICT,) if undecided else ()),
            left_out=tuple(each for each in left_out if each),
        )
        announcer = self._detector.engine.announcer
        data = as_data(handoff, announcer.redact or (lambda _: None))
        announcer.announce(events.HANDOFF, run, (self._span.span_id,), {**data, "scope": run.names.scope})
        return handoff

    def _since_start(self, ancestors: Sequence[Ancestor]) -> list[Ancestor]:
        """A span above the guard's may carry evaluations of earlier work."""
        start = self._span.start
        return [
            replace(each, evaluations=tuple(given for given in each.evaluations if given.time >= start))
            for each in ancestors
        ]

    def _notes(self) -> tuple[str, ...]:
        own = self.run.settings.gate.model_families
        working = frozenset().union(*(families(model, own) or {model} for model in self.run.case.workers if model))
        judges = filter(None, (each.evaluation.evaluator_model for each in self.attempts.latest.values()))
        shared = {family for judge in judges for family in (families(judge, own) or {judge}) & working}
        return tuple(
            f"the generator and the verifier are of one model family ({family}) and share its blind spots; "
            "verify with another family or with a program"
            for family in sorted(shared)
        )

    def _last_remark(self, rounds: Sequence[Round]) -> str | None:
        """In a run of tool calls, what the model last said beside them."""
        said = [step.output for step in self.attempts if not step.tool and step.output]
        return said[-1] if said and self.run.tool_calls and all(each.output != said[-1] for each in rounds) else None

    def _attempt(self, each: Round) -> Attempt:
        return Attempt(each.number, each.output, tuple(map(self._review, each.scores)), each.repeat)

    def _review(self, scored: Scored) -> Review:
        given = scored.evaluation
        independent, _ = independence(given, self.run.case.workers, self.run.settings.gate)
        return Review(given.name, given.score, given.pass_mark, scored.passed, independent, given.explanation)
