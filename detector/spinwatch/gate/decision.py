"""The reflection gate: it admits a failure only if someone other than the agent confirmed it."""

from __future__ import annotations

import math
import re

from msgspec import Struct

from spinwatch.gate.drafts import Reply, only_closes, reply_of
from spinwatch.gate.span_index import SpanNotes
from spinwatch.gate.verdicts import independence, passed
from spinwatch.model.findings import Decision
from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.settings import Settings
from spinwatch.text.basics import digest

_EVALUATORS = 256
_WORKERS = 16
_FINAL_ANSWER = re.compile(r"final[_ -]?(?:answer|result|output|response)\w{0,40}|finish|submit(?:_answer)?", re.I)


class Verdict(Struct, frozen=True):
    evaluation: Evaluation
    passed: bool
    independent: bool
    why: str


class Case:
    """What the gate needs to know about one run."""

    __slots__ = (
        "_earlier_work",
        "_first_start",
        "_latest",
        "_overflowed",
        "_replies",
        "_work",
        "root_id",
        "spans",
        "workers",
    )

    def __init__(self) -> None:
        self.spans = SpanNotes()
        self.workers: set[str | None] = set()
        self.root_id = 0
        self._latest: dict[tuple[object, ...], Evaluation] = {}
        self._overflowed = False
        self._first_start = math.inf
        # When the last two tool calls that did work ended, and the last two replies without a tool call.
        self._earlier_work = self._work = -math.inf
        self._replies: list[Reply] = []

    @property
    def last_verdict(self) -> float:
        return max((evaluation.time for evaluation in self._latest.values()), default=0.0)

    def model_call(self, call: ModelCall, start: float, end: float) -> int | None:
        """Note a call, and return a digest of its reply if that may be a draft."""
        self._first_start = min(self._first_start, start)
        self.workers.add(call.model if len(self.workers) < _WORKERS or call.model in self.workers else None)
        if call.requests_tools or call.failed:
            return None
        self._replies = sorted([*self._replies, reply_of(call, end)])[-2:]
        return digest(call.text) if call.text else None

    def tool_call(self, call: ToolCall, start: float, end: float, settings: Settings) -> None:
        self._first_start = min(self._first_start, start)
        tool = settings.tools.get(call.name)
        if not (tool is not None and tool.read_only) and not _FINAL_ANSWER.fullmatch(call.name):
            self._earlier_work, self._work = sorted((self._earlier_work, self._work, end))[1:]

    def evaluation(self, evaluation: Evaluation, settings: Settings) -> None:
        if passed(evaluation, settings.gate) is None:
            return
        each = evaluation
        key = each.name, each.evaluator_id, each.evaluator_type, each.evaluator_model, each.authored_by_agent
        known = self._latest.get(key)
        if known is None and len(self._latest) >= _EVALUATORS:
            self._overflowed = self._overflowed or bool(passed(evaluation, settings.gate))
        elif known is None or known.time <= evaluation.time:
            self._latest[key] = evaluation

    def verdicts(self, settings: Settings) -> list[Verdict]:
        """Each evaluator's latest verdict."""
        return [
            Verdict(each, bool(passed(each, settings.gate)), *independence(each, self.workers, settings.gate))
            for each in self._latest.values()
        ]

    def decide(self, settings: Settings, now: float, *, has_finding: bool) -> tuple[Decision, Verdict | None]:
        """The decision, and the verdict that an admission rests on."""
        verdicts = self.verdicts(settings)
        if not verdicts:
            return Decision("not_evaluated", "no evaluation gave a verdict"), None
        independent = [each for each in verdicts if each.independent]
        if not independent:
            return Decision("not_independent", verdicts[-1].why), None
        failures = [each for each in independent if not each.passed]
        if not failures:
            return Decision(
                "passed", f"the latest independent verdict of {independent[-1].evaluation.name} is a pass"
            ), None
        passes = {each.evaluation.name for each in independent if each.passed}
        uncontested = [each for each in failures if each.evaluation.name not in passes]
        if not uncontested or self._overflowed:
            return Decision("conflicting", f"independent evaluators disagree on {failures[0].evaluation.name}"), None
        faults = [(self._why_stale(each.evaluation, settings, now), each) for each in uncontested]
        fresh = next((each for fault, each in faults if fault is None), None)
        if fresh is None:
            return Decision("stale", str(faults[0][0])), None
        if settings.gate.require_finding and not has_finding:
            return Decision("no_finding", "gate.require_finding is set and the run has no finding"), None
        return Decision("admitted", f"{fresh.evaluation.name} failed, and {fresh.why}"), fresh

    def is_current(self, evaluation: Evaluation) -> bool:
        """Whether no tool call or new draft follows the work that an evaluation judged."""
        judged, draft = self._judged(evaluation)
        later = [reply for reply in self._replies if reply.end > judged]
        redrafted = len(later) > 1 or (draft is not None and any(not only_closes(reply, draft) for reply in later))
        return self._work <= judged and not redrafted

    def _why_stale(self, evaluation: Evaluation, settings: Settings, now: float) -> str | None:
        if now - min(evaluation.time, self._judged(evaluation)[0]) > settings.gate.max_age_seconds:
            return f"the verdict of {evaluation.name} is older than gate.max_age_seconds"
        return None if self.is_current(evaluation) else f"more work followed the verdict of {evaluation.name}"

    def _judged(self, evaluation: Evaluation) -> tuple[float, Reply | None]:
        """When the judged work ended, and the draft if it was one."""
        note = self.spans.get(evaluation.span_id)
        whole_run = evaluation.span_id in (0, self.root_id)
        if note is None and not whole_run and self.spans.forgetful:
            return -math.inf, None  # the span was forgotten, so much has followed it
        if note is not None and not whole_run:
            return note.end, self._draft_before(note.end, note.start)
        if evaluation.time <= self._first_start:
            return math.inf, None
        # A verdict given in mid-run is about what came before it, whichever span carries it.
        return evaluation.time, self._draft_before(evaluation.time, evaluation.time)

    def _draft_before(self, end: float, start: float) -> Reply | None:
        """The last reply before a check ended, unless other work came between the two."""
        work = self._earlier_work if self._work > start else self._work
        return next((reply for reply in reversed(self._replies) if work < reply.end <= end), None)
