"""The one policy for a run that is stuck: nudge it, block the call that it repeats, then stop it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from spinwatch.engine.run import Repeats
from spinwatch.guard.handoff import Handoff
from spinwatch.model.findings import Finding, Severity, leading
from spinwatch.model.rulings import Rung, notice, refusal
from spinwatch.signals.repetition import MODEL
from spinwatch.text.basics import clip, plural, printable

StopReason = Literal["budget", "no_progress", "requested"]

# A blocked call is no repeat, so its run never becomes critical. It is stopped once this many turns were refused.
_REFUSED_TURNS = 3
# The share of a budget from which the model is nudged.
_NEARLY = 0.8
_QUOTED_CHARS = 200
_ADVICE = "Try another way, or give up and say what is in your way. Either is welcome."


@dataclass(frozen=True, slots=True)
class Ruling:
    """A guard's answer."""

    # Why to stop, or None to continue.
    reason: Literal["passed"] | StopReason | None = None
    explanation: str = ""
    # A nudge: words for the model, before its next call.
    warning: str | None = None
    # On every stop but a pass.
    handoff: Handoff | None = None
    # None while nothing is wrong, and between rungs.
    rung: Rung | None = None
    # What caused the rung: a signal's name, "budget" or "requested".
    signal: str | None = None
    # The tool that is being repeated, if one is.
    tool: str | None = None
    # For a call that must not run: what to give the model in place of its result.
    refusal: str | None = None

    @property
    def stop(self) -> bool:
        return self.reason is not None


GO_ON = Ruling()


class Spending(Struct, frozen=True):
    """One limit of a budget, and how much of it is used."""

    limit: float
    spent: float
    unit: Literal["round", "token", "second"]

    @property
    def is_nearly_over(self) -> bool:
        if self.unit == "round":
            return self.spent > 0 and self.limit - self.spent <= 1
        return self.spent >= _NEARLY * self.limit


class Situation(Struct, frozen=True):
    """All that a ruling rests on."""

    # Those that hold now.
    findings: Sequence[Finding]
    repeats: Repeats
    model_calls: int
    spending: Sequence[Spending] = ()
    # Who asked for a stop, in words, if anyone did.
    stop_request: str | None = None


class Ladder:
    """How far up the ladder one run is. It does no I/O, and leaves the handoff to its caller."""

    def __init__(self, *, nudge: bool, block: bool, stop_on: Severity | None) -> None:
        self._nudges = nudge
        self._blocks = block
        self._stop_on = stop_on
        # The signals, and the units of a budget, that the model was told of.
        self._told: set[str] = set()
        # A turn is told from the next by a model call, or by a check for one where those are not traced.
        self._checks = 0
        self._refused_turn: tuple[int, int] | None = None
        self._refused_turns = 0
        self._refused_tool = ""
        self._news_at = 0.0

    def stop_if_due(self, situation: Situation) -> Ruling:
        """The last rung alone, for a caller that passes nothing on to the model."""
        self._forget_after_progress(situation)
        for each in situation.spending:
            if each.spent >= each.limit:
                explanation = f"the budget of {plural(each.limit, each.unit)} is spent"
                return Ruling("budget", explanation, rung="stop", signal="budget")
        if grave := [each for each in situation.findings if self._stop_on in (each.severity, "warning")]:
            finding = leading(grave)
            return Ruling("no_progress", finding.summary, rung="stop", signal=finding.signal, tool=_tool_of(finding))
        if situation.stop_request is not None:
            return Ruling("requested", situation.stop_request, rung="stop", signal="requested")
        return GO_ON

    def before_model_call(self, situation: Situation) -> Ruling:
        """A stop, a nudge or neither."""
        self._checks += 1
        if (ruling := self.stop_if_due(situation)).stop:
            return ruling
        if self._stop_on and self._refused_turns >= _REFUSED_TURNS:
            finding = leading(situation.findings)
            explanation = f"{finding.evidence.sentence}, and was then refused {plural(self._refused_turns, 'time')}"
            return Ruling("no_progress", explanation, rung="stop", signal=finding.signal, tool=self._refused_tool)
        return self._nudge(situation) if self._nudges else GO_ON

    def before_tool_call(self, situation: Situation, tool: str, arguments: str, now: float) -> Ruling:
        """A stop, a block or neither. Only a plain repeat is blocked, so a call that waits patiently never is."""
        if (ruling := self.stop_if_due(situation)).stop:
            return ruling
        finding = _repetition(situation)
        if finding is None or not self._blocks:
            return GO_ON
        owes_a_nudge = self._nudges and finding.signal not in self._told
        if owes_a_nudge or not situation.repeats.include(tool, arguments, now):
            return GO_ON
        turn = self._checks, situation.model_calls
        self._refused_turns += turn != self._refused_turn
        self._refused_turn = turn
        self._refused_tool = tool
        words = refusal(f"{_facts(finding)} Other calls still work. {_ADVICE}")
        return Ruling(None, finding.summary, rung="block", signal=finding.signal, tool=tool, refusal=words)

    def _forget_after_progress(self, situation: Situation) -> None:
        if not (self._told or self._refused_turns):
            self._news_at = situation.repeats.news_at
            return
        self._told &= {each.signal for each in situation.findings} | {each.unit for each in situation.spending}
        if situation.repeats.news_at != self._news_at or _repetition(situation) is None:
            self._news_at = situation.repeats.news_at
            self._refused_turns = 0

    def _nudge(self, situation: Situation) -> Ruling:
        if untold := [each for each in situation.findings if each.signal not in self._told]:
            finding = leading(untold)
            self._told.add(finding.signal)
            words = notice(f"{_facts(finding)} {_ADVICE}")
            return Ruling(None, finding.summary, words, rung="nudge", signal=finding.signal, tool=_tool_of(finding))
        for each in situation.spending:
            if each.is_nearly_over and each.unit not in self._told:
                self._told.add(each.unit)
                left = f"{plural(max(round(each.limit - each.spent), 1), each.unit)} left"
                words = notice(f"You have {left}. Finish with your best answer, and say what is unresolved.")
                return Ruling(None, left, words, rung="nudge", signal="budget")
        return GO_ON


def refusal_after(stop: Ruling) -> str:
    """What takes the place of a call's result once its run is stopped."""
    return refusal(f"The run was stopped: {public_explanation(stop)}.")


def public_explanation(stop: Ruling | Handoff) -> str:
    """Why a run was stopped, for its model and its end user. Who asked, and their note, are not meant for those."""
    return "a person asked for a stop" if stop.reason == "requested" else stop.explanation


def _repetition(situation: Situation) -> Finding | None:
    return next((each for each in situation.findings if each.signal == "repetition"), None)


def _tool_of(finding: Finding) -> str | None:
    """The subject of a finding about a model's own words is "the model"."""
    subject = finding.evidence.subject
    return subject if finding.signal == "repetition" and subject != MODEL else None


def _facts(finding: Finding) -> str:
    """What was repeated, how often, and with what result. Texts are quoted, since a tool's words are no orders."""
    evidence = finding.evidence
    lead = "This run is costly" if finding.signal == "cost" else "You are not making progress"
    quotes = [f"Latest {name}: `{_quotable(text)}`." for name, text in evidence.content.items()]
    return " ".join([f"{lead}: {evidence.sentence}.", *quotes])


def _quotable(text: str) -> str:
    return printable(clip(text, _QUOTED_CHARS)).replace("`", "'")
