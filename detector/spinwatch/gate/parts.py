"""One record of a run that was seen in parts: by several processes, or before and after a restart.

Each part counts its steps and tokens from zero, and may be given any number of times as it grows.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from msgspec.structs import replace

from spinwatch.gate.decision import RunGate
from spinwatch.gate.stored import MAX_FINDINGS
from spinwatch.model.findings import Episode, Finding
from spinwatch.model.gate import UNDECIDED, GateState, SavedFreshness
from spinwatch.model.runs import RunRecord, Totals
from spinwatch.model.timeline import Timeline, TimelineRecorder

# Past this the first ones are kept as one.
_MAX_PARTS = 16


def joined(stored: RunRecord, new: RunRecord) -> RunRecord:
    """All that is stored of a run, with one more part. Its decision is out of date until it is `reviewed`."""
    delay = _first_start(new) - _first_start(stored)
    parts = _with_part(stored, new)
    whole = reduce(followed_by, parts)
    last = stored if stored.end > new.end else new
    # A part with no call, such as a lone root, knows less of the run's name than one with calls.
    named = last if last.task_type_certain or not stored.task_type_certain else stored
    run = replace(
        last,
        root_id=new.root_id or stored.root_id,
        job_id=new.job_id,
        task_type=named.task_type,
        task_type_certain=named.task_type_certain,
        scope=named.scope,
        conversation=new.conversation or stored.conversation,
        start=min(stored.start, new.start),
        finished=last.finished or (stored.finished and stored.end >= new.end),
        # The start was missed unless a record that begins first has it.
        missed_start=(stored.missed_start or delay < 0) and (new.missed_start or delay > 0),
        **_sums_of(whole),
        first_span_id=parts[0].first_span_id,
        parts=tuple(parts) if [part.first_span_id for part in parts] != [new.first_span_id] else (),
        gate=RunGate.restored(stored.gate, new.gate).saved(),
        entries=max(stored.entries, new.entries),
        withdrawals=max(stored.withdrawals, new.withdrawals),
    )
    return run if run.open and not run.finished else closed(run, "ended")


def closed(run: RunRecord, reason: str) -> RunRecord:
    """The run with no more steps expected, and its findings resolved for this reason."""
    return replace(run, open=False, active=(), episodes=(*run.episodes, *_as_episodes(run, reason)))


def followed_by(before: RunRecord, after: RunRecord) -> RunRecord:
    """Two parts as one. A finding that `after` took over from `before` began before its first step."""
    taken_over = [
        each for each in (*after.active, *(each.last for each in after.episodes)) if each.evidence.since_step <= 0
    ]
    signals = {each.signal for each in taken_over}
    went_on = [each for each in before.unresolved if each.signal in signals]
    earlier = [
        replace(each, reason="ended") if each.last in before.unresolved else each
        for each in closed(before, "ended").episodes
        if each.last not in went_on
    ]
    totals = before.totals
    later = [
        replace(each, first=shifted(each.first, totals), last=shifted(each.last, totals)) for each in after.episodes
    ]
    active = tuple(shifted(each, totals) for each in after.active)
    if before.active and before.end > after.end:  # the run has gone back to the first part's process
        earlier = list(before.episodes)
        later = [each for each in later if each.last.evidence.since_step > totals.steps]
        active = before.active
    return replace(
        before,
        end=max(before.end, after.end),
        finished=after.finished,
        totals=totals + after.totals,
        cost=before.cost + after.cost,
        findings=(*before.findings, *(shifted(each, totals) for each in after.findings))[-MAX_FINDINGS:],
        active=active,
        episodes=(*earlier, *later)[-MAX_FINDINGS:],
        timeline=_one_timeline(before, after),
        interventions=(
            *before.interventions,
            *(replace(each, step=totals.steps + each.step) for each in after.interventions),
        ),
    )


def shifted(finding: Finding, totals: Totals, sign: int = 1) -> Finding:
    """A finding as it reads with these totals counted before its part or, with a sign of -1, left out."""
    steps = sign * totals.steps
    tokens = sign * totals.tokens.total
    evidence = finding.evidence
    since = replace(evidence, since_step=evidence.since_step + steps, since_tokens=evidence.since_tokens + tokens)
    return replace(finding, step=finding.step + steps, tokens=finding.tokens + tokens, evidence=since)


def parts_of(run: RunRecord) -> tuple[RunRecord, ...]:
    """In the order that they began."""
    return run.parts or (_as_part(run),)


def _with_part(stored: RunRecord, new: RunRecord) -> list[RunRecord]:
    """Spans that are sent again after a restart make no new part."""
    parts = {part.first_span_id: part for part in parts_of(stored)}
    known = parts.get(new.first_span_id)
    stored_spans = set(stored.gate.spans.ids())
    new_spans = set(new.gate.spans.ids())
    if known is not None:
        parts[new.first_span_id] = max(_as_part(new), known, key=lambda part: part.totals.steps)
    elif new_spans > stored_spans:
        parts = {new.first_span_id: _as_part(new)}
    elif not new_spans <= stored_spans:
        parts[new.first_span_id] = _as_part(new)
    in_order = sorted(parts.values(), key=_first_start)
    if len(in_order) > _MAX_PARTS:
        in_order[:2] = [followed_by(*in_order[:2])]
    return in_order


def _as_part(run: RunRecord) -> RunRecord:
    """Without what only the whole run needs."""
    gate = GateState(freshness=SavedFreshness(_first_start(run)))
    return replace(run, gate=gate, verdicts=(), decision=UNDECIDED, transcript=())


def _sums_of(whole: RunRecord) -> dict[str, Any]:
    return {
        name: getattr(whole, name)
        for name in ("totals", "cost", "findings", "active", "episodes", "timeline", "interventions")
    }


def _first_start(run: RunRecord) -> float:
    return run.gate.freshness.first_start


def _as_episodes(run: RunRecord, reason: str) -> list[Episode]:
    return [Episode(run.first_raised(finding), finding, reason) for finding in run.active]


def _one_timeline(before: RunRecord, after: RunRecord) -> Timeline:
    recorder = TimelineRecorder()
    for part, earlier in ((before, Totals()), (after, before.totals)):
        delay = _first_start(part) - _first_start(before)
        for step in part.timeline.steps():
            number = earlier.steps + step.number
            tokens = earlier.tokens.total + step.tokens
            recorder.add_step(number, step.tool, step.failed, step.repeat_weight, tokens, 0, delay + step.seconds)
        for score in part.timeline.scores():
            recorder.add_score(replace(score, step=earlier.steps + score.step))
    return recorder.timeline()
