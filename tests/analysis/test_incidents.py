import re

from tests.support import otlp
from tests.support.judging import judge
from tests.support.programs import spinwatch
from tests.support.traces import Trace, history, loop


def stuck(order, reply):
    trace = Trace("support-agent")
    for _ in range(6):
        trace.call(
            "lookup_order", {"order": f"ORD-{order}"}, reply.format(order=f"ORD-{order}", host=order % 3), error=""
        )
    return trace


def test_runs_that_are_stuck_on_the_same_thing_are_one_incident(tmp_path):
    denied = (stuck(number, "403 Forbidden: the token may not read {order} on shard {host}") for number in range(41))
    broken = (stuck(number, "500 Internal error while reading {order}") for number in range(3))
    text = spinwatch("scan", otlp.write(tmp_path / "t", *denied, *broken)).stdout.partition("Incidents")[2]
    assert "41 runs of support-agent repeat lookup_order with the same result: 403 Forbidden" in text
    assert "3 runs of support-agent repeat lookup_order with the same result: 500" in text


def test_the_fingerprint_is_stable_and_depends_on_no_content():
    findings = judge(stuck(1, "403 for ann"), stuck(2, "500 for bob")).findings
    assert len({finding["fingerprint"] for finding in findings}) == 1


def test_a_scans_incidents_add_up_to_its_tokens_without_progress(tmp_path):
    dear = [loop(30, "dear") for _ in range(2)]
    traces = otlp.write(tmp_path / "t", *history(name="dear", tokens=100), *dear, loop(name="alone"))
    incidents, _, summary = spinwatch("scan", traces).stdout.partition("Incidents")[2].partition("Summary")
    amounts = [int(each.replace(",", "")) for each in re.findall(r"^ +([\d,]+) tokens", incidents, re.M)]
    assert amounts == [5_800, 700]
    assert "of which 6,500" in summary
