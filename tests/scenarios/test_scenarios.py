import json
import random
import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch.formats.batch import Batch
from tests.scenarios import catalogue, healthy, stuck
from tests.support.judging import judge_batch

CONTENT = ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result")
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


# Kinds that are known to be missed. docs/accuracy.md says why.
MISSED = {"trading_farewells"}
# Kinds that are reported, but later than their window asks.
LATE = {"agents_trading_thanks"}


def first_alarm(spans):
    named = {(int(each["trace_id"], 16), int(each["span_id"], 16)) for each in judge_batch(Batch(spans)).findings}
    return next((number for number, span in enumerate(spans, 1) if (span.trace_id, span.span_id) in named), None)


def those(scenarios, *, stuck):
    chosen = [each for each in scenarios if each.stuck == stuck and each.name not in MISSED]
    return pytest.mark.parametrize("scenario", chosen, ids=lambda each: each.name)


@those(catalogue.ALL, stuck=False)
def test_healthy_work_is_quiet(scenario):
    assert [finding["summary"] for finding in judge_batch(Batch(scenario.spans())).findings] == []


@those(catalogue.ALL, stuck=True)
def test_a_stuck_run_is_reported_in_time(scenario):
    spans = scenario.spans()
    first, last = scenario.window or (1, len(spans) - 2)
    if scenario.name in LATE:
        last = len(spans) - 2
    assert first <= (first_alarm(spans) or 0) <= last


def reordered(value, rng):
    if isinstance(value, dict):
        return {key: reordered(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [reordered(item, rng) for item in value] if isinstance(value, list) else value


def disguised(span, seed, shift):
    """The same step with other ids, times, key order and tool name."""
    rng, attributes = random.Random(seed + span.span_id), dict(span.attributes)
    for key in attributes.keys() & CONTENT:
        text = UUID.sub(lambda match: str(uuid.uuid5(uuid.NAMESPACE_OID, f"{seed}{match[0]}")), attributes[key])
        text = text.replace("2026-05-01T", f"20{seed % 90 + 10}-11-30T")
        attributes[key] = json.dumps(reordered(json.loads(text), rng), ensure_ascii=False) if text[:1] == "{" else text
    if name := attributes.get("gen_ai.tool.name"):
        attributes["gen_ai.tool.name"] = f"t{uuid.uuid5(uuid.NAMESPACE_OID, f'{seed}{name}').hex[:6]}"
    return replace(
        span,
        trace_id=seed + 1,
        span_id=span.span_id + seed,
        parent_id=span.parent_id and span.parent_id + seed,
        start=span.start + shift,
        end=span.end + shift,
        events=tuple(replace(event, time=event.time + shift) for event in span.events),
        attributes=attributes,
    )


@given(
    st.sampled_from([*catalogue.written(healthy, are_stuck=False), *catalogue.written(stuck, are_stuck=True)]),
    st.integers(0, 2**40),
    st.integers(-(10**8), 10**8),
)
def test_fresh_ids_timestamps_key_order_and_renamed_tools_never_change_a_verdict(scenario, seed, shift):
    def verdicts(spans):
        return [(each["signal"], each["severity"], each["step"]) for each in judge_batch(Batch(spans)).findings]

    spans = scenario.spans()
    assert verdicts([disguised(span, seed, shift) for span in spans]) == verdicts(spans)
