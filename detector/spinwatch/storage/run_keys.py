"""The keys under which the history files a run.

Each listing, with its filter and its order, has a key of its own. So a page is one range of one index, however many
runs there are and however few of them match. Keys are stored: a change here needs a new version of the journal.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import product
from typing import Literal

from spinwatch.gate.entry_events import check_fingerprint
from spinwatch.model.runs import RunRecord
from spinwatch.text.basics import digest, stable_id

Only = Literal["all", "flagged", "pending"]
Sort = Literal["ended", "tokens", "wasted"]

_LARGEST = 2**62
_TOOLS = 16
_SPANS = 6


@lru_cache(maxsize=4_096)
def listing_key(only: Only, sort: Sort, task_type: str | None = None, tool: str | None = None) -> int:
    """With both a tool and a task type, it is the tool's key."""
    if only == "all" and sort == "wasted":
        only = "flagged"  # no other run has wasted any
    if tool:
        return _key("tool", only, sort, tool.casefold())
    return _key("listing", only, sort, (task_type or "").casefold())


def conversation_key(conversation: str, sort: Sort) -> int:
    return _key("conversation", sort, conversation.casefold())


def trace_key(trace_id: int) -> int:
    return _key("trace", trace_id)


def span_key(span_id: int) -> int:
    """For verdicts that name no trace, as Phoenix's on spans. Only a run's root and last spans have one."""
    return _key("span", span_id)


def response_key(response_id: str) -> int:
    return _key("response", response_id)


def task_key(service: str, task_type: str) -> int:
    return _key("task", service, task_type)


def judged_key(fingerprint: str) -> int:
    """Of the runs that the check with this fingerprint judged independently."""
    return _key("judged", fingerprint)


def symptom_key(fingerprint: str) -> int:
    """Of the runs that had this finding, or failed this check."""
    return _key("symptom", fingerprint)


def milliseconds(seconds: float) -> int:
    return min(max(round(seconds * 1_000), 0), _LARGEST)


def sort_values(run: RunRecord) -> dict[Sort, int]:
    values: dict[Sort, int] = {"ended": milliseconds(run.end), "tokens": min(run.totals.tokens.total, _LARGEST)}
    if run.findings:
        values["wasted"] = min(run.totals.wasted_tokens, _LARGEST)
    return values


def lists_of(run: RunRecord) -> list[Only]:
    lists: list[Only] = ["all"]
    if run.findings:
        lists.append("flagged")
    if run.pending:
        lists.append("pending")
    return lists


def tools_of(run: RunRecord) -> list[str]:
    """What its findings are about, and then the tools that it called."""
    subjects = [finding.evidence.subject for finding in run.findings if finding.signal != "cost"]
    return list(dict.fromkeys(name.casefold() for name in (*subjects, *run.timeline.tools) if name))[:_TOOLS]


def keys_of(run: RunRecord) -> set[tuple[int, int]]:
    """Each key of a run, with its value."""
    values = sort_values(run)
    filters = [(None, None), (run.task_type, None), *((None, tool) for tool in tools_of(run))]
    listings = product(lists_of(run), values, filters)
    keys = {(listing_key(only, sort, *names), values[sort]) for only, sort, names in listings}
    if run.conversation:
        keys |= {(conversation_key(run.conversation, sort), value) for sort, value in values.items()}
    by_time = [trace_key(run.trace_id), task_key(run.service, run.task_type)]
    by_time += [span_key(span_id) for span_id in (run.root_id, *run.gate.spans.last(_SPANS)) if span_id]
    if run.last_trace_id:
        by_time.append(trace_key(run.last_trace_id))
    if run.gate.response_id:
        by_time.append(response_key(run.gate.response_id))
    by_time += [symptom_key(finding.fingerprint) for finding in run.findings]
    for verdict in run.verdicts:
        fingerprint = check_fingerprint(run.service, run.task_type, verdict.evaluation.name)
        if verdict.independent:
            by_time.append(judged_key(fingerprint))
        if verdict.independent and not verdict.passed and run.has_entry:
            by_time.append(symptom_key(fingerprint))
    return keys | {(key, values["ended"]) for key in by_time}


def _key(*parts: object) -> int:
    return digest(stable_id(*parts)) >> 1  # SQLite's integers are signed
