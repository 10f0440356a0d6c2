"""Where a run begins and ends."""

import pytest
from msgspec.structs import replace

from spinwatch.formats.batch import Batch
from tests.support.judging import judge_batch
from tests.support.traces import START, Trace, failed_run, healthy, loop
from tests.support.ways_in import WAYS_IN, by_processor, by_receiver, by_scan

every_way = pytest.mark.parametrize("play", WAYS_IN, ids=lambda way: way.__name__)
SUPPORT = {"spinwatch.task.type": "support"}
JOB = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "agent", **SUPPORT}
IDLE = {"idle_seconds": 60}


def median(outcome, task_type="agent"):
    (bucket,) = outcome.baselines["shop", task_type]
    return 1.02**bucket


def under_a_worker(trace):
    """The trace's spans, with a root that is no agent."""
    *steps, root = trace.spans
    return [*steps, replace(root, name="worker.main", attributes={})]


def job(trace, tokens=1_000, **verdict):
    with trace.inside("invoke_agent", JOB):
        trace.model("Here is your answer.", tokens=tokens, **SUPPORT)
        if verdict:
            trace.score(by="human", **verdict)


def served_by_another_process(client, attributes):
    start, end = client.start + 0.05, client.end - 0.05
    ids = {"span_id": client.span_id << 20, "parent_id": client.span_id}
    return replace(
        client, **ids, start=start, end=end, attributes=attributes, resource={"service.name": "orders"}, root=True
    )


@pytest.mark.parametrize("play", [by_scan, by_receiver])
@pytest.mark.parametrize("server", [{"http.request.method": "GET"}, {"mcp.method.name": "tools/call"}])
def test_a_traced_server_that_a_tool_calls_does_not_end_the_run(play, server):
    trace = healthy(5, tokens=1_000)
    served = [served_by_another_process(span, server) for span in trace.steps if span.name.startswith("execute_tool")]
    outcome = play([*trace.spans, *served])
    assert (outcome.counts["runs"], outcome.counts["tool_calls"]) == (1, 5)
    assert median(outcome) == pytest.approx(5_000, rel=0.01)


@pytest.mark.parametrize("play", [by_scan, by_receiver])
def test_a_root_whose_parent_is_in_another_service_ends_its_run(play):
    *steps, root = failed_run().spans
    outcome = play([*steps, replace(root, parent_id=77)])
    assert (outcome.counts["admitted"], len(outcome.baselines)) == (1, 1)


@pytest.mark.parametrize(("local_parent", "reason"), [(False, "admitted"), (True, "unfinished")])
def test_an_outermost_agent_ends_the_run_unless_its_parent_is_known_to_be_local(local_parent, reason):
    *steps, root = failed_run().spans
    top = replace(root, parent_id=77, root=False, local_parent=local_parent)
    assert judge_batch(Batch([*steps, top])).run["reflection"]["reason"] == reason


@every_way
def test_jobs_under_one_worker_span_are_runs_of_their_own(play):
    trace = Trace()
    for _ in range(60):
        job(trace)
    assert not play(under_a_worker(trace)).findings
    job(trace, tokens=50_000)
    outcome = play(under_a_worker(trace))
    assert [(signal, task_type) for _, _, signal, _, _, task_type, _ in outcome.findings] == [("cost", "support")]
    assert outcome.counts["runs"] == 61


@every_way
def test_each_job_gets_its_own_verdict_and_entry(play):
    trace = Trace()
    for label in ("fail", "pass", "fail"):
        job(trace, label=label)
    outcome = play(under_a_worker(trace))
    assert (outcome.counts["admitted"], outcome.counts["passed"], len(set(outcome.entries))) == (2, 1, 2)


@every_way
def test_jobs_that_run_side_by_side_are_no_runaway(play):
    trace = Trace()
    for lane in range(4):
        trace.now = START + lane * 0.3
        for _ in range(25):
            with trace.inside("invoke_agent", JOB):
                for page in range(3):
                    trace.model(tokens=1_000, calls=f"read_{page}", **SUPPORT)
    trace.wait(5)
    outcome = play(under_a_worker(trace), cost={"median": 3_000})
    assert not outcome.findings
    assert outcome.counts["runs"] >= 100


@pytest.mark.parametrize(("jobs", "entries"), [(1, 1), (2, 0)])
def test_a_verdict_on_the_span_around_jobs_counts_only_if_there_is_one_job(jobs, entries):
    trace = Trace()
    for _ in range(jobs):
        job(trace)
    trace.score_run(label="fail", by="human")
    assert len(by_scan(under_a_worker(trace)).entries) == entries


@every_way
def test_a_sub_agent_with_a_task_type_stays_in_its_lead_agents_run(play):
    trace = healthy(1)
    for _ in range(3):
        job(trace)
    assert play(trace.spans).counts["runs"] == 1


@every_way
def test_a_run_that_waits_is_judged_once_and_whole(play):
    trace = Trace()
    for patch in range(3):
        trace.call("edit", {"patch": patch}, f"applied patch {patch}", tokens=1_000)
        trace.score(label="fail", by="deterministic", authored=False)
        trace.wait(600)
    outcome = play(trace.spans, limits=IDLE)
    assert [name for name, _ in outcome.entries] == ["spinwatch.reflection.entry"]
    assert median(outcome) == pytest.approx(3_000, rel=0.01)


@every_way
def test_a_loop_of_slow_steps_is_found_and_announced_once(play):
    trace = Trace()
    for _ in range(8):
        trace.call("build", {"target": "all"}, "Error: the linker cannot find libssl", seconds=600)
    assert [event.name.rpartition(".")[2] for event in play(trace.spans, limits=IDLE).events] == [
        "detected",
        "resolved",
    ]


def ended_during_a_call(error, *, in_a_request):
    """A loop whose agent ends while a model call is under way. A request around it ends first, with no error."""
    trace = loop(6)
    trace.error = error
    under_way = trace.model(calls="search")
    *steps, agent = trace.spans
    agent = replace(agent, end=under_way.end - 0.5)
    if not in_a_request:
        return [*steps, agent]
    request = replace(agent, span_id=agent.span_id << 20, name="GET /ask", attributes={}, error=None)
    graph = replace(agent, parent_id=request.span_id, root=False, end=agent.end + 0.1)
    return [*steps, request, replace(graph, name="graph", attributes={"openinference.span.kind": "CHAIN"})]


@pytest.mark.parametrize("play", [by_receiver, by_processor])
@pytest.mark.parametrize("in_a_request", [False, True])
@pytest.mark.parametrize(("error", "is_over"), [("CancelledError", True), (None, False)])
def test_a_call_under_way_keeps_a_run_open_unless_that_was_cancelled(play, in_a_request, error, is_over):
    outcome = play(ended_during_a_call(error, in_a_request=in_a_request))
    assert (outcome.events[-1].data["reason"] == "ended") is is_over
    assert outcome.counts["model_calls"] == 7


def test_a_receiver_resolves_a_loop_that_goes_silent_and_announces_it_again_if_it_goes_on():
    trace = loop(6)
    trace.wait(600)
    trace.call("search", {"query": "refund policy"}, "No article matches. Try other words.")
    first, lapsed, again, _ = by_receiver(trace.spans, limits=IDLE).events
    assert (lapsed.data["reason"], again.id) == ("idle", first.id)


@pytest.mark.parametrize("play", [by_scan, by_receiver])
def test_a_run_that_is_cut_off_teaches_nothing_and_gets_no_entry(play):
    trace = healthy()
    trace.score(label="fail", by="human")
    outcome = play(trace.steps)
    assert (outcome.counts["unfinished"], outcome.entries, outcome.baselines) == (1, [], {})


@pytest.mark.parametrize("play", [by_receiver, by_processor])
def test_loops_are_found_among_more_sub_agents_than_the_limit_and_the_loss_is_counted(play):
    trace = Trace()
    for number in range(20):
        trace.now = START + number / 100
        with trace.agent("worker"):
            for _ in range(12):
                trace.call("fetch", {"page": "pricing"}, "Error: access denied")
    outcome = play(trace.spans, limits={"max_agents": 16})
    assert outcome.findings
    assert outcome.evictions["agent"]
