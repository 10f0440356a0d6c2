"""`run_guarded` hands a LangGraph graph the caller's config as it is."""

from typing import TypedDict

import pytest

from spinwatch import Guard, run_guarded
from tests.support.judging import Host
from tests.support.programs import needs

pytestmark = pytest.mark.integration


class State(TypedDict):
    count: int


@pytest.mark.parametrize("limit", [5, 25, 26, 10_000, 10_007])
def test_the_callers_recursion_limit_and_callbacks_are_kept_whatever_their_values(limit):
    needs("langgraph")
    from langchain_core.callbacks import BaseCallbackHandler
    from langgraph.graph import START, StateGraph

    class Listener(BaseCallbackHandler):
        started = False

        def on_chain_start(self, *_, **__):
            self.started = True

    builder = StateGraph(State)
    builder.add_node("read_limit", lambda state, config: {"count": config["recursion_limit"]})
    builder.add_edge(START, "read_limit")
    graph = builder.compile()
    listener = Listener()
    config = {"recursion_limit": limit, "callbacks": [listener]}
    with Host() as host:
        outcome = run_guarded(graph, {"count": 0}, guard=Guard(tracer_provider=host.provider), config=config)
    assert (outcome.result, listener.started, config["callbacks"]) == ({"count": limit}, True, [listener])
