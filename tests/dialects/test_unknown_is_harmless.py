"""Whatever in a healthy run's telemetry is replaced by something unknown, there is no finding and no entry."""

import json
import re
from functools import cache
from random import Random

import pytest
from msgspec.structs import replace

from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.formats.batch import Batch
from spinwatch.model.spans import LogRecord, SpanEvent
from spinwatch.model.steps import Role
from spinwatch.text.basics import digest
from tests.dialects.captures import CAPTURES
from tests.support.judging import capture_files, judge_batch, read
from tests.support.traces import EVALUATION, evaluation

HEALTHY = [name for name, each in CAPTURES.items() if each["expect"] == "quiet"]
SEEDS = range(8)
UNKNOWN_PARTS = [
    {"type": "hologram"},
    {"type": "hologram", "content": "The same stand-in for every part."},
    {"type": "image", "source": {"data": "<omitted>"}},
    {"hologram": {"depth": 3}},
]
_LISTS_OF_PARTS = ("parts", "content", "output", "blocks")
_NAMING_KEY = re.compile(r"(?:type|role|model|model_name|kind|operation\.name|finish_reasons?|stop_reason)\Z", re.I)


@cache
def capture(name, by="llm_judge"):
    """A healthy run that its own model, or a program of no declared author, has judged a failure."""
    batch = read(*capture_files(name))
    reader = Reader(Settings())
    steps = [reader.step(span) for span in batch.spans]
    for last in [step for step in steps if step.model and step.model.model][-1:]:
        verdict = evaluation("review", label="fail", by=by, model=last.model.model)
        event = SpanEvent(EVALUATION, max(step.end for step in steps) + 1, verdict)
        batch = Batch(batch.spans, [*batch.logs, LogRecord(last.trace_id, 0, event)])
    return batch


class Stranger:
    """Replaces a share of the parts, the attributes and the names. The last two go wherever they occur."""

    def __init__(self, seed, shares=(0, 0.1, 0.4)):
        self._seed, self._random = seed, Random(seed)
        self._shares = {kind: self._random.choice(shares) for kind in ("attributes", "names")}
        self._shares["parts"] = self._random.choice([0.2, 0.6, 1])
        self._part = self._random.choice(UNKNOWN_PARTS)
        # News from tool spans would hide a false repeat among the model calls.
        self._hides_tools = self._random.random() < 0.5

    def batch(self, given):
        reader = Reader(Settings())
        spans = []
        for span in given.spans:
            if self._hides_tools and reader.step(span).identity.role is Role.TOOL:
                spans.append(replace(span, name="work", attributes={"app.work": 1}, events=()))
            else:
                spans.append(replace(self._record(span), events=tuple(map(self._record, span.events))))
        return Batch(spans, [replace(log, event=self._record(log.event)) for log in given.logs])

    def _record(self, record):
        return replace(record, name=self._word("names", record.name), attributes=self._value(record.attributes))

    def _word(self, kind, word):
        is_hit = digest(f"{self._seed} {word}") % 1_000 < self._shares[kind] * 1_000
        return f"x{word[::-1]}" if is_hit else word

    def _value(self, value, key=""):
        if isinstance(value, dict):
            return {self._word("attributes", name): self._value(each, name) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._item(each, key) for each in value]
        if not isinstance(value, str):
            return value
        if _NAMING_KEY.search(key):
            return self._word("names", value)
        try:
            parsed = json.loads(value)
        except ValueError:
            return value
        return json.dumps(self._value(parsed, key)) if isinstance(parsed, dict | list) else value

    def _item(self, item, key):
        is_part = isinstance(item, dict) and key in _LISTS_OF_PARTS
        if is_part and self._random.random() < self._shares["parts"]:
            return self._part
        return self._value(item, key)


@pytest.mark.parametrize("name", HEALTHY)
def test_unknown_things_in_a_healthy_run_are_never_a_finding_or_an_entry(name):
    entries = len(judge_batch(capture(name)).named("entry"))
    for seed in SEEDS:
        scan = judge_batch(Stranger(f"{name} {seed}").batch(capture(name)))
        assert [finding["summary"] for finding in scan.findings] == [], f"seed {seed}"
        assert len(scan.named("entry")) <= entries, f"seed {seed}"


@pytest.mark.parametrize("name", HEALTHY)
def test_unknown_parts_and_tool_spans_do_not_hide_that_the_agent_could_write_its_check(name, monkeypatch):
    """The model calls stay readable as such. Where they do not, nothing is left to tell of the work."""
    monkeypatch.setattr("spinwatch.gate.tools._is_named_for_reading", lambda _: False)
    given = capture(name, "deterministic")
    has_no_tools = "pingpong" in name
    for batch in (given, *(Stranger(f"{name} {seed}", shares=[0]).batch(given) for seed in range(2))):
        assert len(judge_batch(batch).named("entry")) <= has_no_tools
