"""Runs' records, made directly."""

import itertools
import time

from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch.model.findings import Episode, Evidence, Finding
from spinwatch.model.runs import RunRecord, Tokens, Totals
from spinwatch.model.steps import Usage
from spinwatch.model.waste import DAY
from spinwatch.settings import Price
from spinwatch.text.basics import stable_id

NOW = time.time()
PRICES = {"big": Price(input=1_000, output=1_000), "small": Price(input=1, output=4)}
SERVICES = ("shop", "billing")
_ids = itertools.count(0x9000_0000)


def finding(subject, since, until, signal="repetition"):
    """One that held between two counts of the run's tokens."""
    evidence = Evidence("same_call", subject, f"{subject} is stuck", prolonged=False, since_step=1, since_tokens=since)
    return Finding(signal, "warning", 0, 0, 1, NOW, until, until - since, "", evidence)


def record(findings=(), *, wasted=0, tokens=1_000, models=("big",), service="shop", task_type="agent", end=NOW):
    """A finished run that used `tokens` of each model."""
    findings = tuple(
        replace(each, fingerprint=stable_id(service, task_type, each.signal, each.evidence.subject)[:16])
        for each in findings
    )
    totals = Totals(
        tokens=Tokens(input=tokens * len(models)),
        by_model=dict.fromkeys(models, Usage(input=tokens)),
        wasted_tokens=wasted,
    )
    return RunRecord(
        trace_id=next(_ids),
        service=service,
        task_type=task_type,
        scope=f"{service}/{task_type}",
        start=end - 60,
        end=end,
        totals=totals,
        findings=findings,
        episodes=tuple(Episode(each, each) for each in findings),
    )


@st.composite
def records(draw):
    """Runs of the last three weeks. Their findings overlap, and need not account for their wasted tokens."""
    tokens = draw(st.integers(0, 10**9))
    edges = st.lists(st.integers(0, tokens), min_size=2, max_size=2).map(sorted)
    kinds = st.sampled_from(
        [("search", "repetition"), ("read", "repetition"), ("check", "verifier"), ("tokens", "cost")]
    )
    findings = [finding(subject, *each, signal) for (subject, signal), each in draw(st.lists(st.tuples(kinds, edges)))]
    return record(
        findings,
        wasted=draw(st.integers(0, tokens)) if findings else 0,
        tokens=tokens,
        models=draw(st.lists(st.sampled_from(["big", "small", "unknown"]), min_size=1, unique=True)),
        service=draw(st.sampled_from(SERVICES)),
        task_type=draw(st.sampled_from(["agent", "triage"])),
        end=NOW - draw(st.floats(0, 21 * DAY)),
    )
