"""Answer Claude Code's HTTP hooks with the guard's ladder, by what the telemetry of their session has shown."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.run import Repeats
from spinwatch.errors import StoreError
from spinwatch.guard.attempts import Attempts, Reviews
from spinwatch.guard.handoff_writer import Stop, write_handoff
from spinwatch.guard.ladder import GO_ON, Ladder, Ruling, Situation, refusal_after
from spinwatch.guard.stops import StopRequest, Stops
from spinwatch.model.actions import RunId
from spinwatch.model.findings import Finding
from spinwatch.model.rulings import Intervention, RecordedRuling
from spinwatch.model.runs import RunRecord
from spinwatch.receiver.admission import RefusalError
from spinwatch.runtime.detector import Detector
from spinwatch.text.basics import clip, digest, label

_BEFORE_A_CALL = "PreToolUse"
_AFTER_CALLS = ("PostToolBatch", "PostToolUse", "PostToolUseFailure")
_RUNS = 2_000
_QUOTED_CHARS = 1_000


class _Call(Struct, frozen=True):
    """A tool call, as a hook tells of it."""

    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str = ""
    tool_response: Any = None
    error: Any = None

    @property
    def arguments(self) -> str:
        """As its telemetry has them. The description of a shell command is the model's remark, and changes nothing."""
        given = self.tool_input
        if self.tool_name == "Bash" and isinstance(given, dict) and "command" in given:
            given = {"command": given["command"]}
        return json.dumps(given)


class _Hook(_Call, frozen=True, kw_only=True):
    """The body of a hook's request."""

    session_id: str
    hook_event_name: str
    prompt_id: str = ""
    tool_calls: tuple[_Call, ...] = ()


class _Rungs(Struct, frozen=True, forbid_unknown_fields=True):
    """The query of a hook's URL, which switches rungs off as a `Guard`'s arguments do."""

    nudge: bool = True
    block: bool = True
    stop_on: Literal["warning", "critical", "none"] = "critical"


class _Climb:
    """One run's way up the ladder."""

    def __init__(self, prompt: int, rungs: _Rungs) -> None:
        stop_on = None if rungs.stop_on == "none" else rungs.stop_on
        self.prompt = prompt
        self.stop: Ruling | None = None
        self._ladder = Ladder(nudge=rungs.nudge, block=rungs.block, stop_on=stop_on)
        # The calls that were let through, from the last one that was no repeat on.
        self._let_through: set[int] = set()

    def after_calls(self, situation: Situation) -> Ruling:
        return self._ladder.before_model_call(situation)

    def before_call(self, situation: Situation, tool: str, arguments: str) -> Ruling:
        """Telemetry lags by seconds. A call is not refused if another, such as an edit, has run since it last did."""
        now = time.time()
        call = hash((tool, arguments))
        if self._let_through and call not in self._let_through:
            ruling = self._ladder.stop_if_due(situation)
        else:
            ruling = self._ladder.before_tool_call(situation, tool, arguments, now)
        if not situation.repeats.include(tool, arguments, now):
            self._let_through.clear()
        self._let_through.add(call)
        return ruling


class ClaudeCodeHooks:
    """The ladders of the sessions whose hooks come here. Any thread may call it; it may wait for the disk."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._climbs: BoundedDict[RunId, _Climb] = BoundedDict(_RUNS)

    def answer(self, body: bytes, query: Mapping[str, str]) -> dict[str, Any]:
        """An empty answer lets the work go on. Raises RefusalError, after which Claude Code goes on as well."""
        try:
            hook = msgspec.json.decode(body, type=_Hook)
            rungs = msgspec.convert(dict(query), _Rungs, strict=False)
        except (ValueError, RecursionError) as error:
            raise RefusalError("malformed", f"not a Claude Code hook: {error}".replace("$.", "")) from None
        if hook.hook_event_name not in (_BEFORE_A_CALL, *_AFTER_CALLS):
            return {}
        known = self._open_run_of(label(hook.session_id) or "")
        if known is None:
            return {}
        with self._detector.between_spans():
            ruling, request = self._detector.errors.attempt("guard", self._rule, hook, rungs, *known) or (GO_ON, None)
        if request is not None and ruling.reason == "requested":
            request.confirm()
        return _as_answer(ruling, hook.hook_event_name)

    def _open_run_of(self, session: str) -> tuple[RunRecord, Repeats] | None:
        """The store has the flagged runs of other receivers, but not their calls, so none of those is blocked."""
        detector = self._detector
        with detector.between_spans():
            if known := detector.engine.open_run_of(session):
                return known
        with suppress(StoreError), detector.working_store().read() as tx:
            stored = tx.runs.latest_turn(session)
            if stored and stored.run.open and time.time() - stored.updated < detector.settings.limits.idle_seconds:
                return stored.run, Repeats()
        return None

    def _rule(self, hook: _Hook, rungs: _Rungs, run: RunRecord, repeats: Repeats) -> tuple[Ruling, StopRequest | None]:
        reader = self._detector.pipeline.reader
        climb = self._climbs.get(run.id) or _Climb(digest(hook.prompt_id), rungs)
        self._climbs.put(run.id, climb)
        if climb.prompt != digest(hook.prompt_id):
            return GO_ON, None  # the person has asked something new, and its telemetry has yet to come
        request = Stops(self._detector, run.trace_id, run.root_id, remote=True).here([run.job_id])
        ruling = climb.stop
        if ruling is None:
            findings = [_quoting(hook, repeats, each) for each in run.active]
            situation = Situation(findings, repeats, 0, stop_request=request.explanation if request else None)
            if hook.hook_event_name == _BEFORE_A_CALL:
                ruling = climb.before_call(situation, reader.tool_name(hook.tool_name), hook.arguments)
            else:
                ruling = climb.after_calls(situation)
            climb.stop = ruling if ruling.stop else None
            self._record(ruling, run)
        if ruling.rung in ("block", "stop") and hook.hook_event_name == _BEFORE_A_CALL:
            reader.note_refusal(hook.tool_use_id)
        return ruling, request

    def _record(self, ruling: Ruling, run: RunRecord) -> None:
        if ruling.rung is None:
            return
        engine = self._detector.engine
        handoff = None
        if ruling.reason is not None:
            stop = Stop(ruling.reason, ruling.explanation, run.end - run.start, task=None, account=None)
            settings = engine.context.settings_for(run.task_type)
            handoff = write_handoff(stop, run, Attempts(Reviews()), settings, self._detector.errors)
        intervention = Intervention(ruling.rung, ruling.signal or "", ruling.tool)
        engine.add_ruling(run, RecordedRuling(intervention, handoff, run.scope), secrets.randbits(64))


def _quoting(hook: _Hook, repeats: Repeats, finding: Finding) -> Finding:
    """A sender's token does not let it read content, so the model is quoted only what its own hook has just sent."""
    content = {}
    for call in hook.tool_calls or (hook,):
        if finding.signal == "repetition" and repeats.include(call.tool_name, call.arguments, time.time()):
            texts = {"arguments": call.arguments, "result": call.error or call.tool_response}
            content = {name: clip(str(text), _QUOTED_CHARS) for name, text in texts.items() if text}
    return replace(finding, evidence=replace(finding.evidence, content=content))


def _as_answer(ruling: Ruling, event: str) -> dict[str, Any]:
    """Ending the turn does not keep a call from running, so a stop denies it too."""
    answer: dict[str, Any] = {}
    own: dict[str, str] = {}
    refusal = ruling.refusal
    if ruling.stop:
        answer = {"continue": False, "stopReason": f"Spinwatch stopped this turn: {ruling.explanation}."}
        refusal = refusal_after(ruling)
    if refusal is not None and event == _BEFORE_A_CALL:
        own = {"permissionDecision": "deny", "permissionDecisionReason": refusal}
    elif ruling.warning is not None:
        own = {"additionalContext": ruling.warning}
    return {**answer, "hookSpecificOutput": {"hookEventName": event, **own}} if own else answer
