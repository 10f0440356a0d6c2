"""The ladder in the three real frameworks, with their real clients and instrumentation. Only the model is scripted."""

import asyncio
import gc
from dataclasses import dataclass

import pytest
from opentelemetry.trace import NoOpTracerProvider

import spinwatch
from spinwatch.error_log import ErrorLog
from spinwatch.sdk.processor import worker_of
from tests.support.guarded_apps import ANSWER, POLLS, AgentsSDK, App, LangChain, PydanticAI
from tests.support.programs import until

pytestmark = pytest.mark.integration
WAYS = ("sync", "async", "streaming")


@pytest.fixture(params=[LangChain, PydanticAI, AgentsSDK])
def framework(request):
    return request.param


@pytest.fixture
def app(framework):
    with App(framework) as made:
        yield made
        snapshot = made.snapshot
        assert (+snapshot.faults, +snapshot.blind) == ({}, {})


@pytest.mark.parametrize("way", WAYS)
def test_a_model_that_heeds_the_nudge_gets_one_that_states_the_facts(app, way):
    said, _ = app.play(app.agent(), "heeds", way)
    ((role, nudge),) = app.script.notices
    assert (said, role, app.script.ran[-1]) == (ANSWER, "user", "company details")
    for fact in ("search", f"{len(app.script.ran) - 1} times", "No article matches", "give up"):
        assert fact in nudge
    assert app.counts == {"nudge": 1, ("nudge", "recovered"): 1}


@pytest.mark.parametrize("way", WAYS)
def test_a_model_that_goes_on_has_that_call_refused_and_its_next_let_through(app, way):
    said, _ = app.play(app.agent(), "needs the block", way)
    assert (said, app.script.ran[-1]) == (ANSWER, "company details")
    assert [role for role, _ in app.script.notices] == ["user", "tool"]
    assert app.counts == {"nudge": 1, "block": 1, ("nudge", "went_on"): 1, ("block", "recovered"): 1}
    assert sum(task.tool_calls for task in app.snapshot.tasks.values()) == len(app.script.ran)


@pytest.mark.parametrize("way", WAYS)
def test_a_stubborn_model_is_stopped_with_a_handoff_and_a_history_that_can_be_resumed(app, way):
    agent = app.agent()
    said, history = app.play(agent, "is stubborn", way)
    (handoff,) = app.handoffs
    assert said.startswith("This run was stopped")
    assert (handoff.reason, handoff.task, len(handoff.attempts)) == ("no_progress", "is stubborn", len(app.script.ran))
    assert app.counts == {"nudge": 1, "block": 3, "stop": 1, ("nudge", "went_on"): 1, ("block", "went_on"): 1}
    assert sum(task.model_calls for task in app.snapshot.tasks.values()) == len(app.script.requests)
    (event,) = (each for each in app.events.events if each.name == "spinwatch.handoff")
    assert (event.task_type, event.data["cost"]["tokens"]) == ("support", 110 * len(app.script.requests))
    assert app.play(agent, "Look under company details.", way, history)[0] == ANSWER


@pytest.mark.parametrize("way", WAYS)
def test_a_model_that_polls_patiently_is_left_alone(app, way):
    said, _ = app.play(app.agent(), "polls", way)
    assert (said, len(app.script.ran), app.script.notices, app.counts) == (ANSWER, POLLS, [], {})


def test_runs_side_by_side_each_have_a_guard_that_ends_with_them(app):
    agent = app.agent()

    async def together():
        return await asyncio.gather(*(app.framework.arun(agent, text) for text in ("is stubborn", "heeds", "Hello")))

    assert [said == ANSWER for said, _ in asyncio.run(together())] == [False, True, True]
    assert (app.counts["nudge"], app.counts["stop"]) == (2, 1)
    guards = worker_of(app.processor).detector.engine._router.guards
    until(lambda: gc.collect() >= 0 and not guards)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_run_that_is_cancelled_during_a_model_call_is_over(framework, streaming):
    async def hang_up_in_the_loop(app):
        def cancel_the_sixth(_):
            if len(app.script.requests) == 6:
                task.cancel()
            return "search", {"query": "invoice name"}

        app.script.next_call = cancel_the_sixth
        task = asyncio.create_task(app.framework.arun(app.agent(block=False), "Hello", streaming=streaming))
        await asyncio.wait([task])

    with App(framework) as app:
        asyncio.run(hang_up_in_the_loop(app))
        assert not app.handoffs
        assert [task.runs for task in app.snapshot.tasks.values()] == [1]
        assert not worker_of(app.processor).detector.engine._runs.active()


@pytest.mark.parametrize("streaming", [False, True])
def test_an_agent_with_a_typed_output_ends_without_an_exception(app, streaming):
    @dataclass
    class Reply:
        text: str

    said, _ = app.play(app.agent(output=[Reply]), "is stubborn", "streaming" if streaming else "async")
    assert said == app.handoffs[0] or (isinstance(app.framework, LangChain) and "was stopped" in said)


def test_middleware_with_no_limits_carries_the_guard_around_it(app):
    agent = app.framework.agent(app.script, {})
    with spinwatch.Guard(max_tokens=300, tracer_provider=app.provider) as guard:
        app.play(agent, "is stubborn")
    assert (guard.handoff.reason, len(app.script.requests)) == ("budget", 3)


def test_run_guarded_only_stops(app):
    agent = app.framework.agent(app.script, None)
    options = {"max_turns": 50} if isinstance(app.framework, AgentsSDK) else {}
    guard = spinwatch.Guard(tracer_provider=app.provider)
    outcome = spinwatch.run_guarded(agent, app.framework.request("heeds"), guard=guard, **options)
    assert (outcome.result, outcome.handoff.findings[0]["severity"]) == (None, "critical")
    assert (app.script.notices, app.counts) == ([], {"stop": 1})


def test_middleware_needs_no_install(framework, request):
    if framework is AgentsSDK:
        reason = "its hooks first run below the agent's span, which a processor that is added then has not seen"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    with App(framework, detector=False) as app:
        assert app.play(app.agent(), "is stubborn")[0].startswith("This run was stopped")


def test_middleware_that_cannot_see_says_so_and_lets_the_run_go_on(app, caplog, monkeypatch):
    monkeypatch.setattr("spinwatch.middleware.carrier._errors", ErrorLog())
    agent = app.framework.agent(app.script, {"tracer_provider": NoOpTracerProvider()})
    assert app.play(agent, "Hello")[0] == ANSWER
    assert caplog.text.count("goes on unguarded") == 1
    assert worker_of(app.processor).detector.errors.counts.pop("guard")


@pytest.mark.parametrize("framework", [AgentsSDK])
@pytest.mark.parametrize("wrapped", [False, True])
def test_agents_that_hand_off_to_each_other_for_ever_are_stopped_and_keep_their_own_hooks(app, wrapped):
    from agents import AgentHooks, Runner, handoff

    from spinwatch.middleware.openai_agents import guarded

    class Own(AgentHooks):
        calls = 0

        async def on_llm_start(self, *_):
            self.calls += 1

    app.script.next_call = lambda _: (
        "transfer_to_billing" if len(app.script.requests) % 2 else "transfer_to_support",
        {},
    )
    support = app.framework.agent(app.script, None).clone(hooks=Own())
    billing = support.clone(name="billing", handoffs=[support])
    support.handoffs = [handoff(billing) if wrapped else billing]
    agent = guarded(support, max_tokens=400, tracer_provider=app.provider)
    with pytest.raises(spinwatch.RunStoppedError, match="400 tokens") as stopped:
        asyncio.run(Runner.run(agent, "Hello"))
    assert stopped.value.handoff.cost["model_calls"] == support.hooks.calls == 4
    assert support.tool_use_behavior == "run_llm_again"
    assert not any(tool.tool_input_guardrails for tool in support.tools)


@pytest.mark.parametrize("framework", [AgentsSDK])
@pytest.mark.parametrize("behaviour", ["stop_on_first_tool", {"stop_at_tool_names": ["search"]}])
def test_an_agents_own_rule_for_ending_a_run_still_holds(app, behaviour):
    from spinwatch.middleware.openai_agents import guarded

    agent = app.framework.agent(app.script, None).clone(tool_use_behavior=behaviour)
    assert app.play(guarded(agent, tracer_provider=app.provider), "Hello")[0] == "Article about company details."


@pytest.mark.parametrize("framework", [LangChain])
def test_a_plain_graph_climbs_the_ladder_with_a_check_in_its_model_node(app):
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    from spinwatch.middleware.langchain import GuardMiddleware

    http = app.script.http("Client")
    model = ChatOpenAI(model="gpt-4o-mini", api_key="none", base_url="http://127.0.0.1/v1", http_client=http)

    def call_model(state):
        ruling = guard.check()
        if ruling.stop:
            return {"messages": [AIMessage(ruling.explanation)]}
        nudge = [HumanMessage(ruling.warning)] if ruling.warning else []
        return {"messages": [*nudge, model.invoke([*state["messages"], *nudge])]}

    builder = StateGraph(MessagesState)
    builder.add_node("model", call_model)
    builder.add_node("tools", ToolNode([app.script.search], wrap_tool_call=GuardMiddleware().wrap_tool_call))
    builder.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    with spinwatch.Guard(tracer_provider=app.provider) as guard:
        assert "refused 3 times" in app.play(builder.compile(), "is stubborn", "sync")[0]


def test_a_stream_that_its_client_abandons_leaves_no_guard_behind(framework):
    async def abandon():
        task = asyncio.create_task(app.framework.arun(app.agent(), "is stubborn", streaming=True))
        while len(app.script.requests) < 3 and not task.done():
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    with App(framework) as app:
        asyncio.run(abandon())
        guards = worker_of(app.processor).detector.engine._router.guards
        until(lambda: gc.collect() >= 0 and not guards)
        assert not +app.snapshot.faults
